"""The calls of the real Claude Code that never run, of which no hook of ours hears the end."""

import json

from tests.e2e.agents import Agent
from tests.support import write


def test_denied_and_invalid_calls_are_told_from_the_transcript(live):
    live.install()
    settings = json.loads(live.settings("claude-code").read_text())
    assert "PostToolBatch" not in settings["hooks"]
    guard = {"type": "command", "command": "grep -q forbidden || exit 0; exit 2"}
    settings["hooks"]["PreToolUse"].append({"matcher": "Bash", "hooks": [guard]})
    settings["permissions"] = {"deny": ["Bash(rm:*)"]}
    live.settings("claude-code").write_text(json.dumps(settings))
    agent = Agent("claude-code", live.home, live.project)
    file = {"file_path": str(write(live.project / "a.txt", "hello\n"))}
    calls = [
        (agent.shell("echo forbidden"), "denied"),
        (agent.shell("rm a.txt"), "denied"),
        (["Read", file], "ok"),
        (["Edit", {**file, "old_string": "absent", "new_string": "b"}], "error"),
        (["Edit", {**file, "old_string": "hello", "new_string": "b"}], "denied"),
        (agent.shell("exit 3"), "error"),
        (["Unknown", {}], "error"),
    ]
    run = agent.run("go @@a", {"@@a": [[call] for call, _ in calls]})
    assert run.code == 0, run.output
    live.stop()
    ends = [(row["tool_name"], row["status"]) for row in live.rows("AfterToolExecution")]
    assert ends == [(call[0], status) for call, status in calls]
    assert len(live.rows("BeforeToolExecution")) == len(calls)
