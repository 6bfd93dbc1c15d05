"""The calls of the real Claude Code that never run, of which no hook of ours hears the end."""

import json

import pytest

from tests.support import write


@pytest.mark.parametrize("batch_hook", [False, True], ids=["today's hooks", "the release's"])
def test_denied_and_invalid_calls_are_told_once_with_or_without_the_batch_hook(
    live, claude, batch_hook
):
    live.install()
    settings = json.loads(live.settings("claude-code").read_text())
    assert "PostToolBatch" not in settings["hooks"]
    if batch_hook:
        settings["hooks"]["PostToolBatch"] = settings["hooks"]["PostToolUse"]
    guard = {"type": "command", "command": "grep -q 'echo forbidden' || exit 0; exit 2"}
    settings["hooks"]["PreToolUse"].append({"matcher": "Bash", "hooks": [guard]})
    settings["permissions"] = {"deny": ["Bash(rm:*)"], "ask": ["Edit"]}
    live.settings("claude-code").write_text(json.dumps(settings))
    file = {"file_path": str(write(live.project / "a.txt", "hello\n"))}
    calls = [
        (claude.shell("echo forbidden"), "denied"),
        (claude.shell("rm a.txt"), "denied"),
        (["Read", file], "ok"),
        (["Edit", {**file, "old_string": "absent", "new_string": "b"}], "error"),
        (["Edit", {**file, "old_string": "hello", "new_string": "b"}], "denied"),
        (claude.shell("exit 3"), "error"),
        (["Unknown", {}], "error"),
    ]
    alone, together = [[call] for call, _ in calls], [[call for call, _ in calls]]
    last = claude.shell("touch done")
    wait = claude.shell("until [ -e done ]; do sleep 0.1; done; sleep 1")
    script = {"@@a": [[claude.delegate("@@c")], [wait], *alone], "@@c": [*together, [last]]}
    run = claude.run("go @@a", script)
    assert run.code == 0, run.output
    live.stop()

    def ends(in_sub_agent):
        rows = live.rows("AfterToolExecution")
        return [(r["tool_name"], r["status"]) for r in rows if bool(r["agent_id"]) == in_sub_agent]

    expected = [(call[0], status) for call, status in calls]
    assert ends(False) == [("Agent", "ok"), ("Bash", "ok"), *expected]
    assert sorted(ends(True)) == sorted([*expected, ("Bash", "ok")])
    assert len(live.rows("BeforeToolExecution")) == 2 * len(calls) + 3
