"""Claude Code's calls that were denied or could not start, which only its transcript ends."""

from datetime import timedelta

import msgspec
import pytest

from observers import events
from observers.hosts.engine.state import Session
from tests.hosts.test_transcripts import NOON, Conversation

CALL = {"tool_use_id": "c", "tool_name": "Edit", "tool_input": {"file_path": "/a"}}
INVALID = "<tool_use_error>String to replace not found in file.</tool_use_error>"
STOPPED = "The user doesn't want to proceed with this tool use."


def begin(path, hooks, answer, **row):
    """Return a conversation in which a call has had `hooks`, and then failed with `answer`."""
    claude = Conversation("claude-code", path)
    claude.send(0, "UserPromptSubmit", prompt_id="p")
    use = {"type": "tool_use", "id": "c", "name": "Edit", "input": CALL["tool_input"]}
    claude.write(1, {"type": "assistant", "message": {"id": "m", "content": [use]}})
    result = {"type": "tool_result", "tool_use_id": "c", "is_error": True, "content": answer}
    claude.write(5, {"type": "user", "message": {"content": [result]}, **row})
    for second, hook in enumerate(hooks, 2):
        claude.send(second, hook, **CALL)
    return claude


def follow(claude, second):
    return claude.feeder.follow("", key="f", at=NOON + timedelta(seconds=second), give_up=False)


def batch(claude, second, answer):
    return claude.send(second, "PostToolBatch", tool_calls=[{**CALL, "tool_response": answer}])


def statuses(found):
    return [event.status for event in found if isinstance(event, events.AfterToolExecution)]


@pytest.mark.parametrize(
    ("hooks", "answer", "status"),
    [
        ([], INVALID, "error"),
        (["PreToolUse"], INVALID, "error"),
        (["PreToolUse"], "PreToolUse:Edit hook error: no", "denied"),
        (["PreToolUse"], "Permission to use Edit has been denied.", "denied"),
        (["PreToolUse", "PermissionRequest"], "Claude requested permissions to write", "denied"),
        (["PreToolUse", "PermissionRequest"], STOPPED, "denied"),
    ],
)
def test_the_transcript_gives_what_the_batch_hook_does_and_both_count_once(
    tmp_path, hooks, answer, status
):
    read, hooked = (begin(tmp_path / name, hooks, answer) for name in ("a.jsonl", "b.jsonl"))
    assert follow(read, 4) == []
    found, expected = follow(read, 6), batch(hooked, 5, answer)
    assert statuses(found) == [status]
    assert [e.to_dict() | {"event_id": 0} for e in found] == [
        e.to_dict() | {"event_id": 0} for e in expected
    ]
    assert batch(read, 7, answer) == follow(hooked, 7) == []


def test_a_call_that_ran_and_failed_is_left_to_its_own_hook(tmp_path):
    claude = begin(tmp_path / "s.jsonl", ["PreToolUse"], "Exit code 3")
    end, _ = claude.send(5, "PostToolUseFailure", error="Exit code 3", **CALL)
    assert (end.status, end.inferred) == ("error", False)
    assert follow(claude, 6) == []


def test_a_running_call_that_the_user_stops_is_not_denied(tmp_path):
    claude = begin(tmp_path / "s.jsonl", ["PreToolUse"], STOPPED, toolDenialKind="user-rejected")
    assert statuses(claude.send(6, "Interrupt")) == ["interrupted"]


def test_a_new_daemon_tells_it_before_the_turn_ends(tmp_path):
    claude = begin(tmp_path / "s.jsonl", [], INVALID)
    follow(claude, 4)
    stored = msgspec.msgpack.encode(claude.feeder.sessions)
    claude.feeder.sessions = msgspec.msgpack.decode(stored, type=dict[str, Session])
    start, end, _, turn = claude.send(6, "Stop", prompt_id="p")
    assert (start.arguments, end.status, end.turn_id) == (CALL["tool_input"], "error", "p")
    assert isinstance(turn, events.AfterConversationTurn)
