"""The skills that `observers add` offers, with real agents in their terminals."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import install
from tests.e2e.test_interactive import LONG, began, let_end, turns, unasked
from tests.support import cli, wait_until

pytestmark = pytest.mark.timeout(600)


def test_handoff_returns_the_task_after_a_compaction_in_the_default_mode(live, claude):
    install(live, claude)
    cli("add", "handoff")
    claude.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    manifest = (live.home / ".claude/skills/handoff/SKILL.md").read_text()
    command = manifest.partition("```sh\n")[2].partition("\n```")[0]
    live.send("UserPromptSubmit", session_id="far", cwd=str(live.home), prompt="Another project")
    script = {"carry-on": [[claude.use_skill("handoff")], [claude.shell(command)]]}
    with Terminal(claude, script) as terminal:
        terminal.type("Label the plum jars")
        turns(live, 1)
        terminal.type("/compact")
        wait_until(lambda: live.rows("AfterCompaction"), timeout=60)
        terminal.type("carry-on")
        terminal.answer("Yes, and don't ask again for handoff", "2")
        turns(live, 2)
    with Terminal(claude, script) as new_session:
        new_session.type("carry-on")
        turns(live, 3)
    # One question, once. The command itself needs none.
    assert [row["tool_name"] for row in live.rows("PermissionRequested")] == ["Skill"]
    for run in (terminal.run, new_session.run):
        sent = [json.dumps(each["messages"]) for each in run.requests if each.get("tools")]
        before, after = [text for text in sent if "carry-on" in text][-2:]
        assert ("plum jars" in before, "plum jars" in after) == (False, True)
        assert "Another project" not in after


@pytest.mark.parametrize(
    ("agent", "task"),
    [("codex", "command"), ("codex", "sub-agent"), ("gemini-cli", "command")],
    indirect=["agent"],
)
def test_notifier_tells_of_the_real_end_where_the_agent_takes_no_turn(live, agent, task):
    install(live, agent)
    cli("add", "notifier")
    cli("set", "notifier", "long_turn_seconds=0")
    call = agent.delegate("@@helper") if task == "sub-agent" else agent.shell(LONG)
    if task == "command":
        call[1] |= {"yield_time_ms": 300} if agent.host == "codex" else {"is_background": True}
    script = {"count-jars": [[call], answer(text="Counting.")], "@@helper": [[agent.shell(LONG)]]}
    with unasked(agent, script) as terminal:
        terminal.type("count-jars")
        assert turns(live, 1) == [("user", "count-jars", "ok", 1)]
        began(agent)
        assert live.rows("notification") == []
        let_end(agent)
        [told] = wait_until(lambda: live.rows("notification"), timeout=60)
    assert told["data"]["text"].startswith('"count-jars" finished after ')
    assert told["data"]["text"].endswith(": Counting.")
