"""What is particular to OpenCode and pi, with the real agents and against their own figures."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.e2e.agents.base import URL
from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.hosts.test_doctor import problems
from tests.support import json_lines, wait_until, write

pytestmark = pytest.mark.timeout(600)

LONG = "touch began; until test -e enough; do sleep 0.1; done"


def seen(live, name, times=1):
    return wait_until(lambda: live.rows(name)[times - 1 :], timeout=90)[0]


def states():
    return [each["state"] for each in json_lines("status")[0]["sessions"]]


def our_figures(live):
    calls = live.rows("AfterModelCall")
    return [sum(call.get(key) or 0 for call in calls) for key in ("output_tokens", "cost_usd")]


def ends(live, name="AfterConversationTurn"):
    return [row["status"] for row in live.rows(name)]


@pytest.mark.parametrize("agent", ["opencode"], indirect=True)
def test_opencode_in_its_terminal(live, agent):
    live.install(agent.host)
    script = {
        "begin-here": [[agent.delegate("@@c")], [], [agent.shell("touch no")], [agent.shell(LONG)]],
        "@@c": [[agent.shell("true")]],
    }
    with Terminal(agent, script) as terminal:
        terminal.type("begin-here")
        terminal.wait_for("Allow once", timeout=120)
        wait_until(lambda: states() == ["waiting"])
        terminal.press("Enter")
        assert seen(live, "AfterConversationTurn")["partial"]  # It asked for a title too.
        assert states() == ["idle"]

        terminal.type("second")
        terminal.wait_for("Allow once")
        terminal.press("Escape")
        seen(live, "AfterConversationTurn", 2)

        terminal.type("third")
        terminal.wait_for("Allow once")
        terminal.press("Enter")
        wait_until((agent.project / "began").exists, timeout=60)
        wait_until(lambda: states() == ["working"])
        terminal.press("Escape")
        terminal.wait_for("again to interrupt")
        terminal.press("Escape")
        assert seen(live, "AfterConversationTurn", 3)["partial"]

        terminal.type("/compact")
        seen(live, "AfterCompaction")
        terminal.quit()
    live.stop()
    assert ends(live) == ["ok", "interrupted", "interrupted"]
    assert ends(live, "AfterToolExecution") == ["ok", "ok", "denied", "interrupted"]
    assert ends(live, "AfterSubAgentExecution") == ends(live, "AfterCompaction") == ["ok"]
    assert (len(live.rows("SessionEnd")), live.rows("AppCrash")) == (1, [])
    with closing(sqlite3.connect(live.home / ".local/share/opencode/opencode.db")) as history:
        own = history.execute("SELECT sum(tokens_output), sum(cost) FROM session").fetchone()
    assert our_figures(live) == pytest.approx(own)


@pytest.mark.parametrize("agent", ["pi"], indirect=True)
def test_pi_in_its_terminal(live, agent):
    live.install(agent.host)
    write(live.home / ".pi/agent/settings.json", '{"compaction": {"keepRecentTokens": 1}}')
    with Terminal(agent, {"@@a": [[agent.shell(LONG)]]}) as terminal:
        seen(live, "SessionStart")
        terminal.type("go @@a now")
        wait_until((agent.project / "began").exists, timeout=60)
        wait_until(lambda: states() == ["working"])
        terminal.press("Escape")
        seen(live, "AfterConversationTurn")
        assert states() == ["idle"]
        terminal.press("C-p")
        assert seen(live, "ModelSwitch")["model"] == "claude-haiku-4-5"
        terminal.type("second")
        seen(live, "AfterConversationTurn", 2)
        terminal.type("/compact")
        seen(live, "AfterCompaction")
        terminal.quit()
    live.stop()
    assert ends(live) == ["interrupted", "ok"]
    assert (ends(live, "AfterCompaction"), live.rows("AppCrash")) == (["ok"], [])
    [history] = live.home.glob(".pi/agent/sessions/*/*.jsonl")
    rows = map(json.loads, history.read_text().splitlines())
    own = sum(row.get("message", row).get("usage", {}).get("output", 0) for row in rows)
    assert our_figures(live)[0] == own == sum(a["output_tokens"] for a in terminal.run.served)


@pytest.mark.parametrize("agent", ["opencode", "pi"], indirect=True)
def test_the_default_model_costs_what_the_agent_says_through_a_compaction(live, agent):
    """Both are also installed in a folder that a variable has moved."""
    if agent.host == "pi":
        variable, folder = "PI_CODING_AGENT_DIR", live.home / "moved"
        providers = {"anthropic": {"baseUrl": URL, "apiKey": "dummy"}}
        write(folder / "models.json", json.dumps({"providers": providers}))
        write(folder / "settings.json", '{"compaction": {"keepRecentTokens": 1}}')
        command = [agent.executable(), "-p", "go @@a"]
    else:
        variable, folder = "XDG_CONFIG_HOME", live.home / "moved"
        settings = {"provider": agent.settings["provider"], "enabled_providers": ["anthropic"]}
        write(folder / "opencode/opencode.json", json.dumps(settings))
        command = agent.command("go @@a", resume=False)
    agent.env[variable] = str(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(variable, str(folder))
        live.install(agent.host)
    full = answer(agent.shell("true"), input_tokens=999_000, cache_write_tokens=5000)
    run = agent.start(command, {"@@a": [full]})()
    assert run.code == 0, run.output
    live.stop()
    calls = live.rows("AfterModelCall")
    assert [call["cost_usd"] for call in calls] == pytest.approx(
        [call["host_cost_usd"] for call in calls]
    )
    assert our_figures(live)[0] == sum(served["output_tokens"] for served in run.served)
    assert [(row["trigger"], row["status"]) for row in live.rows("AfterCompaction")] == [
        ("auto", "ok")
    ]
    assert ends(live) == ["ok"]


@pytest.mark.parametrize("agent", ["opencode", "pi"], indirect=True)
def test_doctor_explains_a_shim_that_the_agent_does_not_load(live, agent, monkeypatch):
    live.install(agent.host)
    if agent.host == "pi":
        write(live.home / ".pi/agent/settings.json", '{"extensions": ["-extensions/observers.js"]}')
    else:
        agent.env["OPENCODE_PURE"] = "1"
        monkeypatch.setenv("OPENCODE_PURE", "1")
    assert agent.run("go").code == 0
    live.stop()
    assert live.rows("SessionStart") == []
    assert "so our hooks do not run" in problems(live)
