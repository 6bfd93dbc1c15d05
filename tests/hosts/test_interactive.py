"""Background work, messages typed during a turn, waits and Escape, as hooks and rows tell them."""

import json
from datetime import timedelta

import pytest

from observers.hosts import HOSTS, translator
from observers.hosts.engine import unannounced
from tests.hosts.live import recording
from tests.hosts.test_counting import codex_event
from tests.hosts.test_imported_turns import joined, notice, turns
from tests.hosts.test_transcripts import Conversation
from tests.hosts.test_translation import (
    NOON,
    assert_each_start_completes_once,
    hook,
    pick,
    translate,
)
from tests.support import write

MAKE = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "c"}
HELPER = {"agent_id": "a", "agent_type": "helper"}
INTERRUPTED = {"type": "user", "message": {"content": "[Request interrupted by user]"}}


def prompt(text, turn):
    return hook("UserPromptSubmit", prompt=text, prompt_id=turn, turn_id=turn)


def stop(*tasks):
    listed = [{"id": name, "type": kind, "status": "running"} for name, kind in tasks]
    return hook("Stop", background_tasks=listed)


LAUNCH = [prompt("Count", "1"), hook("SubagentStart", **HELPER), stop(("a", "subagent"))]


def test_a_report_has_the_prompt_that_launched_its_task_though_another_came_between():
    between = [prompt("Serve", "2"), stop(("a", "subagent"), ("b", "shell"))]
    report = [hook("SubagentStop", **HELPER), prompt(notice("a"), "3"), stop(("b", "shell"))]
    found = translate("claude-code", [*LAUNCH, *between, *report])
    assert turns(found) == [("user", "Count", 1), ("user", "Serve", 2), ("agent", "Count", 1)]
    assert pick(found, "AfterSubAgentExecution", "status") == ["ok"]


@pytest.mark.parametrize(
    "sign",
    [
        [prompt(notice("a", "killed"), "2"), hook("Stop")],
        [prompt("Stop it", "2"), stop()],
        [
            prompt("Stop it", "2"),
            hook("PostToolUse", tool_name="TaskStop", tool_input={"task_id": "a"}),
            hook("Stop"),
        ],
    ],
    ids=["its report", "the list of tasks", "the tool"],
)
def test_a_sub_agent_that_is_stopped_ends_though_it_has_no_hook(sign):
    found = translate("claude-code", [*LAUNCH, hook("PreToolUse", **MAKE, **HELPER), *sign])
    assert pick(found, "AfterSubAgentExecution", "status") == ["interrupted"]
    assert ("Bash", "interrupted") in pick(found, "AfterToolExecution", "tool_name", "status")
    assert turns(found)[-1][2] == 0


def test_a_scheduled_prompt_is_the_agents_own():
    scheduled = hook("Stop", session_crons=[{"prompt": "Look again"}])
    found = translate("claude-code", [prompt("Go", "1"), scheduled, prompt("Look again", "2")])
    assert pick(found, "BeforeConversationTurn", "origin") == ["user", "agent"]


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_message_typed_during_a_call_joins_the_turn(host):
    done = hook("PostToolUse", **MAKE, tool_response="built")
    work = [hook("PreToolUse", **MAKE), prompt("Quietly", "1"), done]
    found = translate(host, [prompt("Build", "1"), *work, stop()])
    assert pick(found, "AfterToolExecution", "result", "inferred") == [("built", False)]
    assert turns(found) == [("user", "Build\n\nQuietly", 0)]


@pytest.mark.parametrize(
    ("rest", "prompts"),
    [
        ([stop(), hook("Stop", prompt_id="2")], ["Build", "Quietly"]),
        ([stop(), hook("PreToolUse", prompt_id="2", **MAKE)], ["Build", "Quietly"]),
        ([hook("SessionEnd")], ["Build\n\nQuietly"]),
    ],
)
def test_a_message_that_no_call_delivers_is_kept_once(rest, prompts):
    found = translate("claude-code", [prompt("Build", "1"), prompt("Quietly", "1"), *rest])
    assert pick(found, "AfterConversationTurn", "prompt") == prompts


@pytest.mark.parametrize("saved", [1.5, 3.5])
def test_a_message_that_has_a_hook_and_a_row_joins_once(tmp_path, saved):
    claude = Conversation("claude-code", tmp_path / "s.jsonl")
    claude.write(saved, joined("Quietly"))
    claude.send(0, "UserPromptSubmit", prompt="Build", prompt_id="1")
    claude.send(1, "PreToolUse", **MAKE)
    claude.send(2, "UserPromptSubmit", prompt="Quietly", prompt_id="1")
    claude.send(3, "PostToolUse", **MAKE)
    assert turns(claude.send(4, "Stop")) == [("user", "Build\n\nQuietly", 0)]


def test_a_message_whose_row_is_saved_after_the_stop_joins_the_turn(tmp_path):
    claude = Conversation("claude-code", tmp_path / "s.jsonl")
    claude.feeder = translator("claude-code", defer_turn_end=True)
    claude.send(0, "UserPromptSubmit", prompt="Build")
    claude.send(4, "Stop")
    claude.write(2, joined("Quietly"))
    claude.write(4.1, {"type": "system", "subtype": "stop_hook_summary"})
    assert turns(claude.follow(5)) == [("user", "Build\n\nQuietly", 0)]


def test_a_prompt_just_after_an_escape_that_has_no_hook_begins_a_turn(tmp_path):
    claude = Conversation("claude-code", tmp_path / "s.jsonl")
    claude.send(0, "UserPromptSubmit", prompt="Build")
    claude.send(1, "PreToolUse", **MAKE)
    claude.write(2, INTERRUPTED)
    found = claude.send(2.1, "UserPromptSubmit", prompt="No, test")
    assert pick(found, "AfterToolExecution", "status") == ["interrupted"]
    assert pick(found, "AfterConversationTurn", "status") == ["interrupted"]
    assert pick(found, "BeforeConversationTurn", "prompt") == ["No, test"]


def test_claude_codes_own_state_shows_a_dialog_and_an_escape(tmp_path):
    claude = Conversation("claude-code", tmp_path / "projects/p/s.jsonl")
    claude.send(0, "UserPromptSubmit", prompt="Fetch", session_id="s")

    def look(second, since, status, **more):
        state = {"sessionId": "s", "status": status, **more}
        state["statusUpdatedAt"] = (NOON.timestamp() + since) * 1000
        write(tmp_path / "sessions/7.json", json.dumps(state))
        session, at = claude.feeder.sessions["s"], NOON + timedelta(seconds=second)
        found = unannounced.poll(HOSTS["claude-code"], session, 7, "k", at)
        return [(type(event).__name__, getattr(event, "reason", None)) for event in found]

    assert look(5, -1, "idle") == look(5, 1, "waiting", waitingFor="dialog open") == []
    assert look(5, 1, "idle", sessionId="another") == []
    asking = {"status": "waiting", "waitingFor": "sandbox request"}
    assert look(6.5, 6, **asking) == []  # A hook may yet say more.
    assert look(8, 6, **asking) == [("PermissionRequested", "sandbox request")]
    assert look(9, 6, **asking) == []
    assert look(10, 10, "busy") == [("PermissionResolved", "sandbox request")]
    assert look(13, 11, "idle") == [("AfterConversationTurn", None)]


@pytest.mark.parametrize(
    ("host", "event", "tool", "arguments", "text"),
    [
        ("claude-code", "PreToolUse", "ExitPlanMode", {"plan": "Sort."}, "plan?\nSort."),
        ("codex", "PreToolUse", "request_user_input", {"questions": [{"question": "A?"}]}, "A?"),
        ("gemini-cli", "BeforeTool", "ask_user", {"questions": [{"question": "A?"}]}, "A?"),
        ("copilot-cli", "PreToolUse", "AskUserQuestion", {"message": "A?"}, "A?"),
        ("qwen-code", "PermissionRequest", "exit_plan_mode", {"plan": "Sort."}, "plan?\nSort."),
    ],
)
def test_a_tool_that_asks_is_a_question(host, event, tool, arguments, text):
    found = translate(host, [hook(event, tool_name=tool, tool_input=arguments)])
    [(asks, reason)] = pick(found, "PermissionRequested", "asks", "reason")
    assert (asks, reason.endswith(text)) == ("question", True)
    assert pick(found, "PermissionResolved", "asks", "reason") == [(asks, reason)]


@pytest.mark.parametrize(
    ("ending", "decision"),
    [
        (hook("ElicitationResult", mcp_server_name="desk", action="accept"), "allowed"),
        (hook("Interrupt"), "unknown"),
        (hook("SessionEnd"), "unknown"),
    ],
)
def test_a_form_follows_the_permission_for_its_call_and_is_resolved_once(ending, decision):
    call = {"tool_name": "mcp__desk__book", "tool_use_id": "c"}
    asking = [hook("PreToolUse", **call), hook("PermissionRequest", **call)]
    form = hook("Elicitation", mcp_server_name="desk", message="Which floor?")
    found = translate("claude-code", [prompt("Book", "1"), *asking, form, ending])
    assert pick(found, "PermissionResolved", "asks", "decision", "call_id") == [
        ("permission", "allowed", "c"),
        ("question", decision, "c"),
    ]


@pytest.mark.parametrize(("seconds", "waits"), [(4, 0), (5 * 3600, 1)])
def test_opencode_waits_only_for_a_long_retry(seconds, waits):
    def status(**state):
        event = {"type": "session.status", "properties": {"sessionID": "s", "status": state}}
        return {"hook": "event", "input": {"event": event}}

    asked = {"hook": "chat.message", "input": {"sessionID": "s"}, "output": {}}
    retry = status(type="retry", message="Usage limit", next=(NOON.timestamp() + seconds) * 1000)
    feeder, payloads = translator("opencode"), [asked, retry, status(type="busy")]
    found = [e for n, each in enumerate(payloads) for e in feeder.feed(each, key=f"{n}", at=NOON)]
    reasons = pick(found, "PermissionRequested", "reason")
    assert [reason.partition(" on ")[0] for reason in reasons] == [
        "Usage limit. It tries again"
    ] * waits
    assert pick(found, "PermissionResolved", "reason") == reasons


def test_pi_counts_what_its_tools_and_summaries_used_and_reports_a_dialog():
    found = translate("pi", "extensions")
    assert_each_start_completes_once(found, "pi")
    assert pick(found, "AfterModelCall", "input_tokens") == [100, 5000, 100, 30_000, 40]
    assert pick(found, "PermissionRequested", "asks", "reason") == [("question", "Open it?")]
    assert pick(found, "AfterConversationTurn", "origin", "prompt", "response") == [
        ("user", "Tidy\n\nGently", "Done."),
        ("agent", None, None),
    ]
    assert len(set(pick(found, "AfterModelCall", "call_id"))) == 5


def test_gemini_cli_begins_its_own_turn_for_a_commands_report():
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "make"}}
    moved = {"llmContent": "Command moved to background (PID: 42). Output hidden."}
    report = "[Background command completed successfully. See /tmp/background-42.log]"
    hint = f"User steering update:\n<user_input>\n{report}\n</user_input>"
    payloads = [hook("BeforeAgent", prompt="Build"), hook("BeforeTool", **call)]
    payloads += [hook("AfterTool", tool_response=moved, **call), hook("AfterAgent")]
    found = translate("gemini-cli", [*payloads, hook("BeforeAgent", prompt=hint)])
    assert turns(found) == [("user", "Build", 1), ("agent", "Build", 0)]


def test_qwen_code_has_its_own_turn_once_though_the_row_comes_after_the_stop(tmp_path):
    qwen = Conversation("qwen-code", tmp_path / "s.jsonl")
    answered = {"event.name": "qwen-code.api_response", "prompt_id": "s########0"}
    qwen.write(1, {"uuid": "r", "systemPayload": {"uiEvent": answered}})
    found = qwen.send(0, "UserPromptSubmit", submitted_prompt="Count", prompt_id="s########0")
    found += qwen.send(2, "SubagentStart", **HELPER) + qwen.send(3, "Stop", prompt_id="s########0")
    found += qwen.send(4, "SubagentStop", **HELPER) + qwen.send(6, "Stop", prompt_id="s########1")
    row = {"type": "user", "subtype": "notification", "message": {"parts": [{"text": notice("a")}]}}
    qwen.write(5, row)
    found += qwen.send(7, "Notification", notification_type="idle_prompt")
    assert turns(found) == [("user", "Count", 1), ("agent", "Count", 0)]


@pytest.mark.parametrize(
    ("host", "sent"),
    [
        ("claude-code", "<ide_opened_file>The user opened a.py.</ide_opened_file>\nSort"),
        ("claude-code", "Sort\n<ide_selection>Lines 1 to 2:\nx = 1</ide_selection>"),
        (
            "codex",
            "# Context from my IDE setup:\n## Open tabs:\n## My request for Codex:\nSort",
        ),
        ("codex", "\n# Files mentioned by the user:\n\n## a: /a\n\n## My request:\nSort\n"),
        ("gemini-cli", "Sort\n--- Content from referenced files ---\nx\n--- End of content ---"),
        ("qwen-code", "<system-reminder>\nActive file: a.py\n</system-reminder>\nSort"),
        ("copilot-cli", "Sort\n\n<ide_selection>\nx = 1\n</ide_selection>"),
        ("pi", '<file name="/a.py">\nx = 1\n</file>\nSort'),
    ],
)
def test_a_prompt_is_what_the_user_typed(host, sent):
    assert HOSTS[host].typed(sent) == "Sort"
    about = " # Why is <ide_selection>x</ide_selection> here?\n## My request:\nSay. "
    assert HOSTS[host].typed(about) == about


def test_the_editors_context_is_gone_from_both_events_of_a_turn():
    payloads = recording("claude-code", "tools")
    [asked] = (each for each in payloads if each["hook_event_name"] == "UserPromptSubmit")
    asked["prompt"] = "<ide_opened_file>a.py</ide_opened_file>\nSort"
    found = translate("claude-code", payloads)
    prompts = [pick(found, f"{when}ConversationTurn", "prompt") for when in ("Before", "After")]
    assert prompts == [["Sort"], ["Sort"]]


def test_a_damaged_row_makes_a_live_turn_partial(tmp_path):
    claude = Conversation("claude-code", tmp_path / "s.jsonl")
    claude.send(0, "UserPromptSubmit", prompt="Build")
    write(claude.path, '{"type": "assistant", "message": {"usa\n')
    assert pick(claude.send(2, "Stop"), "AfterConversationTurn", "partial") == [True]


def test_escape_ends_the_sub_agent_that_claude_code_waits_for_and_no_other():
    waits = [hook("PreToolUse", tool_name="Agent"), hook("SubagentStart", agent_id="b")]
    found = translate("claude-code", [*LAUNCH, prompt("Ask", "2"), *waits, hook("Interrupt")])
    assert pick(found, "AfterSubAgentExecution", "agent_id", "status")[0] == ("b", "interrupted")
    assert turns(found)[-1] == ("user", "Ask", 1)


def test_a_queued_message_begins_the_turn_after_an_escape_whichever_sign_comes_first(tmp_path):
    claude = Conversation("claude-code", tmp_path / "s.jsonl")
    claude.send(0, "UserPromptSubmit", prompt="Build", prompt_id="1")
    claude.send(1, "UserPromptSubmit", prompt="No, test", prompt_id="1")
    claude.write(2, INTERRUPTED)
    claude.write(2.01, {"type": "user", "promptId": "2", "message": {"content": "No, test"}})
    found = claude.send(2.02, "Interrupt", prompt_id="1") + claude.send(3, "Stop", prompt_id="2")
    ends = pick(found, "AfterConversationTurn", "prompt", "status")
    assert ends == [("Build", "interrupted"), ("No, test", "ok")]


def test_qwen_codes_sub_agent_ends_with_its_call_and_does_not_take_the_next_turn():
    helper, call = {"agent_id": "helper-c"}, {"tool_name": "agent", "tool_call_id": "c"}
    first = [prompt("Ask", "1"), hook("PreToolUse", **call), hook("SubagentStart", **helper)]
    first += [hook("PostToolUseFailure", is_interrupt=True, **call)]
    first += [hook("Notification", notification_type="idle_prompt")]
    second = [hook("UserPromptSubmit", submitted_prompt="Go", prompt_id="2", **helper)]
    second += [hook("PreToolUse", **MAKE, **helper), hook("Stop", **helper)]
    found = translate("qwen-code", first + second)
    assert pick(found, "AfterSubAgentExecution", "status") == ["interrupted"]
    assert turns(found) == [("user", "Ask", 0), ("user", "Go", 0)]
    assert pick(found, "BeforeToolExecution", "agent_id") == [None, None]


def test_copilot_clis_sub_agent_runs_until_its_own_row_says_that_it_was_cancelled(tmp_path):
    copilot = Conversation("copilot-cli", tmp_path / "events.jsonl")
    copilot.send(0, "UserPromptSubmit", prompt="Ask")
    copilot.send(1, "SubagentStart", **HELPER)
    copilot.write(2, {"type": "abort"})
    assert turns(copilot.follow(3)) == [("user", "Ask", 1)]
    copilot.write(4, {"type": "subagent.completed", "agentId": "a", "data": {"cancelled": True}})
    assert pick(copilot.follow(5), "AfterSubAgentExecution", "status") == ["interrupted"]


def test_a_sub_agent_that_ends_within_its_turn_still_gives_its_report_the_prompt():
    payloads = [hook("UserPromptSubmit", prompt="Ask"), hook("SubagentStart", **HELPER)]
    payloads += [hook("SubagentStop", **HELPER), hook("Stop")]
    found = translate("copilot-cli", [*payloads, prompt("<system_notification>Idle.", None)])
    assert turns(found) == [("user", "Ask", 0), ("agent", "Ask", 0)]


def test_an_opencode_turn_that_is_idle_with_no_answer_was_interrupted():
    idle = {"type": "session.idle", "properties": {"sessionID": "s"}}
    asked = {"hook": "chat.message", "input": {"sessionID": "s"}, "output": {}}
    found = translate("opencode", [asked, {"hook": "event", "input": {"event": idle}}])
    assert pick(found, "AfterConversationTurn", "status") == ["interrupted"]


def test_codex_waits_at_its_plan_until_the_next_prompt(tmp_path):
    codex = Conversation("codex", tmp_path / "s.jsonl")
    codex.write(0, {"type": "session_meta", "payload": {"id": "s", "originator": "codex-tui"}})
    codex.write(1, codex_event("item_completed", item={"type": "Plan", "id": "p"}))
    codex.write(2.001, codex_event("task_complete"))
    codex.send(0, "UserPromptSubmit", turn_id="1")
    assert pick(codex.send(2, "Stop"), "PermissionRequested", "asks") == []
    assert pick(codex.follow(3), "PermissionRequested", "asks") == ["question"]
    found = codex.send(9, "UserPromptSubmit", turn_id="2")
    assert pick(found, "PermissionResolved", "asks") == ["question"]
