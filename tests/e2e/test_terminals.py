"""Copilot CLI and Qwen Code in a terminal, where much of what a person does has no hook."""

import time

import pytest

from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import install
from tests.support import json_lines, wait_until

pytestmark = pytest.mark.timeout(600)

#: Its question about a command, another model, and its command to compact.
WORDS = {
    "copilot-cli": ("Do you want to run", "claude-haiku-4.5", "/compact"),
    "qwen-code": ("Allow execution", "qwen3-coder-flash", "/compress"),
}


def enter(terminal, command):
    """Enter a slash command. The first Enter may only accept a suggestion."""
    terminal.type(command)
    for _ in range(20):
        time.sleep(1)
        *_, line = (each for each in terminal.screen().splitlines() if each[:1] in (">", "\u276f"))
        if command not in line:
            return
        terminal.press("Enter")
    raise AssertionError(terminal.screen())


@pytest.mark.parametrize("agent", WORDS, indirect=True)
def test_a_refusal_a_model_switch_and_a_compaction(live, agent):
    question, model, compact = WORDS[agent.host]
    install(live, agent)
    usual = answer(text="<state_snapshot>Done.</state_snapshot>", input_tokens=30_000)

    def seen(name, times=1):
        return wait_until(lambda: live.rows(name)[times - 1 :], timeout=60)[-1]

    def states():
        return [each["state"] for each in json_lines("status")[0]["sessions"]]

    with Terminal(agent, {"@@a": [[agent.shell("touch x")]], "*": usual}) as terminal:
        terminal.type("go @@a now")
        terminal.wait_for(question)
        wait_until(lambda: states() == ["waiting"])
        terminal.answer(question, "Escape")
        assert seen("AfterConversationTurn")["status"] == "interrupted"
        assert seen("AfterToolExecution")["status"] == "denied"
        assert states() == ["idle"]
        enter(terminal, f"/model {model}")
        terminal.type("and again")
        assert seen("AfterConversationTurn", 2)["status"] == "ok"
        assert seen("ModelSwitch")["model"] == model
        enter(terminal, compact)
        assert seen("AfterCompaction")["status"] == "ok"
        # Qwen may write the summary's usage after the hook, and a kill would lose it.
        seen("AfterModelCall", 3)
    seen("AppCrash")
    live.stop()
    assert len(live.rows("AfterModelCall")) == len(terminal.run.served)
