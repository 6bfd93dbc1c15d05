"""One skill, which knows no agent's shapes, sees the same facts in every agent."""

import json

import pytest

from observers.hosts import HOSTS
from tests.e2e.model import answer
from tests.e2e.test_agents import install
from tests.support import cli, json_lines, write, write_skill

pytestmark = pytest.mark.timeout(600)

KEY = "ghp_" + "a1B2" * 9
SKILL = """
def on_after_tool_execution(event, skill):
    if event.command:
        facts = [event.command, event.exit_code, event.output, list(event.secrets)]
        skill.record("facts", facts=facts)
    if event.tool_kind == "edit":
        skill.record("facts", facts=list(event.paths))

def on_tool_error(event, skill):
    skill.record("facts", facts=[event.command, event.exit_code, event.output])

def on_after_file_edit(event, skill):
    skill.record("facts", facts=[event.path, event.diff])

def on_after_model_call(event, skill):
    if event.response:
        timed, used = event.duration_ms >= 200, event.input_tokens / event.context_window
        skill.record("facts", facts=[event.response, timed, 0 < used < 0.01])

def on_after_conversation_turn(event, skill):
    skill.record("facts", facts=[event.origin, event.prompt, event.background_tasks])
"""
EVENTS = "AfterToolExecution, ToolError, AfterFileEdit, AfterModelCall, AfterConversationTurn"


def test_a_skill_makes_the_same_records_in_every_agent(live, agent):
    write_skill(live.project, "facts", EVENTS, SKILL)
    cli("trust", "--yes")
    install(live, agent)
    old, new = live.project / "old.txt", live.project / "new.txt"
    old.write_text("\tone\n\ttwo\n\tthree\n")
    write(live.project / "key", KEY)
    # On a busy machine, Qwen Code loses the output of a command that ends at once.
    lines, leaks = "echo a; echo b; sleep 1", "cat key; sleep 1"
    failing = "echo bad >&2; sleep 1; exit 3"
    calls = [agent.shell(command) for command in (lines, "true", failing, leaks)]
    calls += [agent.read("old.txt"), agent.edit("old.txt", "\ttwo", "\tTWO")]
    calls += [agent.create("new.txt", "hello")]
    agent.run("go @@a", {"@@a": [*([call] for call in calls), answer(text="All set.", delay=0.3)]})
    live.stop()
    expected = [
        [lines, 0, "a\nb", []],
        ["true", 0, "", []],
        [failing, 3, "bad", []],
        [failing, 3, "bad"],
        [leaks, 0, "[REDACTED]", ["github"]],
        [str(old)],
        [str(old), f"--- {old}\n+++ {old}\n@@ -1,3 +1,3 @@\n \tone\n-\ttwo\n+\tTWO\n \tthree\n"],
        [str(new)],
        [str(new), f"--- /dev/null\n+++ {new}\n@@ -0,0 +1,1 @@\n+hello\n"],
        ["All set.", True, True],
        ["user", "go @@a", 0],
    ]
    assert live.rows("failure") == []
    found = [row["data"]["facts"] for row in live.rows("facts")]
    # Codex has no tool to read, and uses `cat`.
    assert [facts for facts in found if facts[0] != "cat old.txt"] == expected

    if HOSTS[agent.host].reader and HOSTS[agent.host].reader.find:
        seen_live = fields()
        cli("purge", "--yes")
        cli("import", "--again")
        assert fields() == seen_live


def fields():
    names = ("event", "command", "paths", "exit_code", "output", "diff", "secrets")
    rows = [row for row in json_lines("log") if row.get("event") in ("AfterFileEdit", "ToolError")]
    rows += json_lines("log", "--event", "AfterToolExecution")
    answers = [row["response"] for row in json_lines("log", "--event", "AfterModelCall")]
    return [json.dumps([row.get(name) for name in names]) for row in rows], [*filter(None, answers)]
