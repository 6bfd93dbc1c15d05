"""What is particular to Qwen Code."""

import json
from datetime import UTC, datetime

import pytest

from observers.hosts import translator
from tests.hosts.live import recording
from tests.hosts.test_translation import assert_each_start_completes_once, hook, pick, translate
from tests.hosts.with_transcripts import replay
from tests.support import write

HOST = "qwen-code"


def test_a_session_in_the_terminal(home):
    found = replay(HOST, "interactive", home)
    assert_each_start_completes_once(found, HOST)
    assert pick(found, "AfterConversationTurn", "prompt", "status", "iterations") == [
        ("go @@a", "interrupted", 2),
        ("/tea now", "ok", 1),
        ("go @@s", "interrupted", 1),
    ]
    assert pick(found, "PermissionRequested", "call_id") == pick(
        found, "BeforeToolExecution", "call_id"
    )
    assert all(pick(found, "AfterConversationTurn", "partial"))
    assert pick(found, "ModelSwitch", "model") == ["qwen3-coder-flash"]
    assert pick(found, "AfterCompaction", "trigger", "status") == [("manual", "ok")]
    assert pick(found, "AfterModelCall", "input_tokens") == [30_000] * 5


@pytest.mark.parametrize("name", ["tools", "subagent", "prolonged", "compact_auto"])
def test_only_what_the_user_submitted_is_the_users_turn(name):
    feeder = translator(HOST, defer_turn_end=True)
    found = [e for n, p in enumerate(recording(HOST, name)) for e in feeder.feed(p, key=str(n))]
    ends = pick(found + feeder.finish(key="end"), "AfterConversationTurn", "origin", "status")
    assert ends == [("user", "ok"), *[("agent", "ok")] * (name == "subagent")]


def test_a_prompt_that_is_not_marked_as_submitted_is_still_a_turn():
    prompts = [hook("UserPromptSubmit", prompt="in Vim mode", prompt_id=n) for n in "ab"]
    found = translate(HOST, [prompts[0], hook("Stop"), prompts[1], hook("Stop")])
    assert pick(found, "AfterConversationTurn", "turn_id", "status") == [("a", "ok"), ("b", "ok")]


@pytest.mark.parametrize(
    ("name", "length", "status", "last"),
    [
        ("tools", None, "ok", "AppShutdown"),
        ("sigint", None, "interrupted", "AppShutdown"),
        ("sigkill", None, "interrupted", "AppCrash"),
        ("interactive", 12, "interrupted", "AppCrash"),
    ],
)
def test_a_process_that_goes_has_crashed_unless_a_headless_run_was_over(name, length, status, last):
    feeder, payloads = translator(HOST), recording(HOST, name)[:length]
    found = [e for n, payload in enumerate(payloads) for e in feeder.feed(payload, key=str(n))]
    found += feeder.crash(payloads[0]["session_id"], key="gone", at=datetime.now(UTC))
    assert pick(found, "AfterConversationTurn", "status") == [status]
    names = [type(event).__name__ for event in found]
    assert [name for name in names if name in ("AppShutdown", "AppCrash")] == [last]


def test_a_call_that_the_user_allowed_can_still_be_denied_by_the_gate():
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "rm x"}}
    batch = [{**call, "tool_call_id": "c", "status": "error"}]
    feeder = translator(HOST)
    found = feeder.feed(hook("PermissionRequest", **call), key="1")
    found += feeder.feed(hook("PreToolUse", tool_call_id="c", **call), key="2", denial="No")
    found += feeder.feed(hook("PostToolBatch", tool_calls=batch), key="3")
    assert pick(found, "AfterToolExecution", "status", "error") == [("denied", "No")]


def test_ctrl_c_and_an_api_error_end_their_turns_once():
    found = translate(HOST, "interactive_interrupt_error")
    assert pick(found, "AfterConversationTurn", "status") == ["interrupted", "error"]
    assert pick(found, "AgentError", "error") == ["400 scripted failure"]


def test_a_request_that_is_written_after_its_turn_has_ended_still_belongs_to_it(tmp_path):
    path, feeder, now = tmp_path / "chat.jsonl", translator(HOST), datetime.now(UTC)
    prompt = hook("UserPromptSubmit", prompt="go", prompt_id="s########1")
    feeder.feed({**prompt, "transcript_path": str(path)}, key="1", at=now)
    feeder.feed(hook("Stop"), key="2", at=now)
    requests = [
        {"event.name": "qwen-code.api_response", "prompt_id": name, "response_id": name}
        for name in ("s########1", "s#managed-auto-memory-extractor-2c66434d#0")
    ]
    rows = [{"timestamp": now.isoformat(), "systemPayload": {"uiEvent": r}} for r in requests]
    write(path, "".join(json.dumps(row) + "\n" for row in rows))
    found = feeder.follow(prompt["session_id"], key="3", at=now, timed_out=False)
    assert pick(found, "AfterModelCall", "turn_id") == ["s########1", None]
