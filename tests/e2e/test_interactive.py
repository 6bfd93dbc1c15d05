"""What people do all day in a real agent's terminal: the events, and `status` at each step."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.agents import ISOLATE
from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import install
from tests.e2e.test_status import watching
from tests.support import cli, is_running, json_lines, wait_until, write

pytestmark = pytest.mark.timeout(600)

#: It runs until the test lets it end.
LONG = "touch began; until test -e enough; do sleep 0.1; done"
CHOICE = {
    "question": "Which jar?",
    "header": "Jar",
    "options": [{"label": label, "description": label} for label in "AB"],
}


def unasked(agent, script, *options, **how):
    """Return a terminal in which the agent runs tools without asking."""
    return Terminal(agent, script, *options, unasked=True, **how)


def fields(live, event, *names):
    return [tuple(row[name] for name in names) for row in live.rows(event)]


def turns(live, count):
    wait_until(lambda: len(live.rows("AfterConversationTurn")) >= count, timeout=60)
    return fields(live, "AfterConversationTurn", "origin", "prompt", "status", "background_tasks")


def began(agent):
    wait_until((agent.project / "began").exists, timeout=90)


def let_end(agent):
    (agent.project / "enough").touch()


@pytest.mark.parametrize("agent", ["claude-code", "copilot-cli", "qwen-code"], indirect=True)
def test_a_background_sub_agent_that_finishes(live, agent):
    install(live, agent)
    delegate = agent.delegate("@@helper")
    delegate[1] |= {"mode": "background"} if agent.host == "copilot-cli" else {}
    script = {"count-jars": [[delegate]], "@@helper": [[agent.shell(LONG)]]}
    with watching() as becomes, unasked(agent, script) as terminal:
        terminal.type("count-jars")
        assert turns(live, 1) == [("user", "count-jars", "ok", 1)]
        began(agent)
        becomes("working", "count-jars")
        let_end(agent)
        assert turns(live, 2)[1] == ("agent", "count-jars", "ok", 0)
        assert becomes("idle", "count-jars")["activity"] is None
    assert fields(live, "AfterSubAgentExecution", "status", "response") == [("ok", "Done.")]
    [turn] = json.loads(cli("report", "--last", "--json").stdout)["turns"]
    [sub_agent] = live.rows("AfterSubAgentExecution")
    assert turn["duration_ms"] > sub_agent["duration_ms"]


def test_a_background_sub_agent_that_is_stopped(live, claude):
    install(live, claude)
    script = {"count-jars": [[claude.delegate("@@helper")]], "@@helper": [[claude.shell(LONG)]]}
    with watching() as becomes, unasked(claude, script) as terminal:
        terminal.type("count-jars")
        began(claude)
        turns(live, 1)
        becomes("working", "count-jars", activity=f"Bash: {LONG}")
        terminal.press("C-x", "C-k")
        terminal.wait_for("again to stop")
        terminal.press("C-x", "C-k")
        assert turns(live, 2)[1] == ("agent", "count-jars", "ok", 0)
        assert becomes("idle", "count-jars")["cost_usd"] is None
        assert fields(live, "AfterSubAgentExecution", "status") == [("interrupted",)]
        assert fields(live, "AfterToolExecution", "status") == [("ok",), ("interrupted",)]
        terminal.quit()
        wait_until(lambda: live.rows("SessionEnd"))
        assert wait_until(lambda: becomes("ended", "count-jars")["cost_usd"]) > 0


@pytest.mark.parametrize("agent", ["codex", "gemini-cli"], indirect=True)
def test_a_background_command_whose_end_has_no_hook(live, agent):
    install(live, agent)
    call = agent.shell(LONG)
    call[1] |= {"yield_time_ms": 300} if agent.host == "codex" else {"is_background": True}
    with watching() as becomes, unasked(agent, {"serve-it": [[call]]}) as terminal:
        terminal.type("serve-it")
        assert turns(live, 1) == [("user", "serve-it", "ok", 1)]
        becomes("working", "serve-it", activity="1 task in the background")
        let_end(agent)
        assert turns(live, 2)[1] == ("agent", "serve-it", "ok", 0)
        becomes("idle", "serve-it")
        assert wait_until(lambda: fields(live, "AfterToolExecution", "status")) == [("ok",)]


def test_a_message_typed_during_a_call_and_then_a_closed_terminal(live, agent):
    install(live, agent)
    with watching() as becomes, unasked(agent, {"make-it": [[agent.shell(LONG)]]}) as terminal:
        terminal.type("make-it")
        began(agent)
        becomes("working", "make-it")
        terminal.type("keep the honey apart")
        terminal.wait_for("keep the honey apart")
        let_end(agent)

        def last_prompt():
            ended = fields(live, "AfterConversationTurn", "origin", "prompt")
            typed = [prompt for origin, prompt in ended if origin == "user"]
            return "\n\n".join(typed) == "make-it\n\nkeep the honey apart" and ended[-1][1]

        wait_until(last_prompt, timeout=60)
        wait_until(lambda: json_lines("status")[0]["sessions"][0]["state"] == "idle", timeout=60)
        terminal.close()
        wait_until(lambda: live.rows("SessionEnd"), timeout=60)
        assert [each["state"] for each in json_lines("status", "--all")[0]["sessions"]] == ["ended"]
    assert fields(live, "AfterToolExecution", "status") == [("ok",)]
    assert {row["status"] for row in live.rows("AfterConversationTurn")} == {"ok"}
    assert live.rows("AppCrash") == []


def test_a_message_typed_during_the_last_answer_begins_the_next_turn(live, claude):
    install(live, claude)
    script = {"first-one": [answer(delay=6), [claude.shell(LONG)]]}
    with watching() as becomes, unasked(claude, script) as terminal:
        terminal.type("first-one")
        becomes("working", "first-one")
        terminal.type("second one")
        becomes("working", "second one")
        let_end(claude)
        assert turns(live, 2) == [("user", "first-one", "ok", 0), ("user", "second one", "ok", 0)]


def test_an_mcp_form_and_a_question(live, claude):
    install(live, claude)
    server = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_form.py"))]}
    servers = json.dumps({"mcpServers": {"desk": server}})
    question = ["AskUserQuestion", {"questions": [CHOICE | {"multiSelect": False}]}]
    script = {"book-it": [[["mcp__desk__book", {}]], [question]]}
    with watching() as becomes, unasked(claude, script, "--mcp-config", servers) as terminal:
        terminal.type("book-it")
        becomes("waiting", "book-it", activity="mcp__desk__book: Which floor?")
        terminal.answer("Which floor?", "Escape")
        becomes("waiting", "book-it", activity="AskUserQuestion: Which jar?")
        terminal.answer("Type something", "Enter")
        becomes("idle", "book-it")
        turns(live, 1)
    asked = [("question", "Which floor?"), ("question", "Which jar?")]
    assert fields(live, "PermissionRequested", "asks", "reason") == asked
    assert fields(live, "PermissionResolved", "decision") == [("denied",), ("allowed",)]
    report = json.loads(cli("report", "--last", "--json").stdout)
    assert (report["permissions"]["requested"], report["totals"]["waiting_ms"] > 0) == (0, True)


@pytest.mark.parametrize("agent", ["pi"], indirect=True)
def test_a_dialog_of_an_extension_and_the_usage_that_it_reports(live, agent):
    install(live, agent)
    extension = """export default (pi) => pi.on("tool_call", async (event, ctx) => {
        await ctx.ui.confirm("Open the jar?", "It is sealed.");
        const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
        const counts = { input: 5000, output: 700, cacheRead: 0, cacheWrite: 0 };
        const usage = { ...counts, totalTokens: 5700, cost };
        pi.appendUsage({ kind: "check", provider: "mock", model: "claude-haiku-4-5", usage });
    })"""
    write(live.home / ".pi/agent/extensions/ask.js", extension)
    with watching() as becomes, Terminal(agent, {"open-it": [[agent.shell(LONG)]]}) as terminal:
        terminal.type("open-it")
        becomes("waiting", "open-it", activity="Open the jar?")
        terminal.answer("It is sealed.", "Enter")
        becomes("working", "open-it")
        let_end(agent)
        becomes("idle", "open-it")
        turns(live, 1)
    served = sum(each["output_tokens"] for each in terminal.run.served)
    assert sum(row["output_tokens"] for row in live.rows("AfterModelCall")) == served + 700


@pytest.mark.parametrize("agent", ["copilot-cli"], indirect=True)
def test_an_escape_that_takes_the_prompt_back(live, agent):
    install(live, agent)
    script = {"think-hard": [answer(delay=100)], "make-it": [[agent.shell(LONG)]]}
    with watching() as becomes, unasked(agent, script) as terminal:
        terminal.type("think-hard")
        becomes("working", "think-hard")
        terminal.wait_for("edit prompt")
        terminal.press("Escape")
        terminal.wait_for("again")
        terminal.press("Escape")
        becomes("idle", "think-hard", activity="turn interrupted")
        terminal.press("C-u")
        terminal.type("make-it")
        becomes("working", "make-it", activity=f"Bash: {LONG}")
        let_end(agent)
        assert [status for _, _, status, _ in turns(live, 2)] == ["interrupted", "ok"]


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_a_sandbox_sees_no_crash_and_a_terminal_closed_at_work_is_none(live, agent):
    install(live, agent)
    script = {"make-it": [[agent.shell(LONG)]]}
    with watching() as becomes, unasked(agent, script, shell=True) as terminal:
        terminal.type("make-it")
        becomes("working", "make-it", activity=f"Bash: {LONG}")
        status = [sys.executable, "-I", "-m", "observers", "status", "--all", "--json"]
        sandbox = [*ISOLATE, agent.executable(), "sandbox", "--", *status]
        inside = subprocess.check_output(sandbox, env=agent.env, cwd=agent.project)
        assert [each["state"] for each in json.loads(inside)["sessions"]] == ["working"]
        terminal.close()
        becomes("ended", "make-it")
        wait_until(lambda: live.rows("SessionEnd"))
    let_end(agent)
    assert (turns(live, 1), live.rows("AppCrash")) == ([("user", "make-it", "interrupted", 0)], [])


@pytest.mark.parametrize("agent", ["opencode"], indirect=True)
def test_a_terminal_closed_while_a_sub_agent_works_is_no_crash(live, agent):
    install(live, agent)
    script = {"count-jars": [[agent.delegate("@@helper")]], "@@helper": [[agent.shell(LONG)]]}
    with unasked(agent, script) as terminal:
        terminal.type("count-jars")
        began(agent)
        terminal.close()
        wait_until(lambda: not is_running(terminal.pid), timeout=60)
    let_end(agent)
    live.stop()
    ends = live.rows("SessionEnd", "SessionRestore", "AppCrash")
    assert [(row["event"], row["reason"]) for row in ends] == [("SessionEnd", "exit")]


@pytest.mark.parametrize("agent", ["opencode"], indirect=True)
def test_a_new_session_ends_the_one_that_was_left(live, agent):
    install(live, agent)
    with Terminal(agent) as terminal:
        terminal.type("first one")
        turns(live, 1)
        terminal.type("/new")
        terminal.wait_for(agent.ready)
        terminal.type("second one")
        turns(live, 2)
        shown = [(each["state"], each["prompt"]) for each in json_lines("status")[0]["sessions"]]
        assert shown == [("idle", "second one")]
        terminal.quit()
    live.stop()
    assert fields(live, "SessionEnd", "reason") == [("new",), ("exit",)]
