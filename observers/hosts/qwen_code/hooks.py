"""Qwen Code's hooks. It asks about a call before it announces it, and then with no id."""

import re

from msgspec.structs import replace

from observers.events import Status
from observers.hosts.engine import claude_dialect, common
from observers.hosts.engine.facts import Outcome
from observers.hosts.engine.host import Handler
from observers.hosts.engine.payload import Envelope, Payload, ToolUse
from observers.hosts.engine.state import Call
from observers.hosts.engine.step import Step

_SKILL_TEXT = r"Base directory for this skill: (.+)"


def envelope(payload: Payload, event: str | None) -> Envelope:
    said = claude_dialect.envelope(payload, event)
    prompts = said.event in ("UserPromptSubmit", "UserPromptExpansion")
    return replace(
        said,
        # On any other event it may be absent, or an earlier turn's.
        turn_id=payload.name("prompt_id") if prompts else None,
        transcript=None if said.agent_id else said.transcript,
        continues=said.continues or said.event == "PermissionRequest",
        # A hook that overrules a stop has its reason sent as a prompt that nobody submitted.
        may_continue=said.event == "UserPromptSubmit" and not payload.text("submitted_prompt"),
        tool=_tool_use(payload),
    )


def _tool_use(payload: Payload) -> ToolUse:
    """`tool_use_id` differs between a call's own hooks and its batch's."""
    tool = claude_dialect.tool_use(payload)
    return replace(tool, call_id=payload.name("tool_call_id") or tool.call_id)


def _session_start(step: Step, payload: Payload) -> None:
    claude_dialect.session_start(step, payload)
    if step.envelope.starts:
        step.session.exits_quietly = True  # Until a notification shows a terminal.


def _prompt(step: Step, payload: Payload) -> None:
    """It comes again after each batch of tools, with no text or with only a reminder."""
    turn, text = step.session.turn, payload.text("submitted_prompt") or payload.text("prompt")
    if turn and turn.turn_id == step.envelope.turn_id:
        turn.stop = None
    elif text and text.strip():
        if turn and turn.stop:
            step.turn_id = turn.turn_id
            step.end_turn("ok", response=turn.stop.response)
        common.prompt(step, text)
        step.session.unseen = True  # It records no side request, such as for a suggestion.


def _stop(step: Step, payload: Payload) -> None:
    step.end_compaction("unknown", inferred=True)  # One that fails has no end of its own.
    claude_dialect.HANDLERS["Stop"](step, payload)


def _expansion(step: Step, payload: Payload) -> None:
    folder = re.match(_SKILL_TEXT, payload.text("prompt") or "")
    if folder and (name := payload.name("command_name")):
        step.use_skill(name, folder[1])


def _notification(step: Step, payload: Payload) -> None:
    """No other hook follows an interrupt or a refusal."""
    if payload.get("notification_type") != "idle_prompt":
        return
    session, sent = step.session, step.envelope.at
    session.exits_quietly = False
    if (turn := session.turn) and sent and turn.started and sent < turn.started:
        return  # A prompt that was queued has overtaken it.
    step.end_compaction("unknown", inferred=True)
    if turn:
        failed = (outcome := session.outcomes.get(turn.turn_id)) and outcome.status == "error"
        session.outcomes.pop(turn.turn_id, None)
        error = outcome.error if outcome and failed else None
        step.end_turn("error" if failed else "interrupted", error=error)


def _ask(step: Step, payload: Payload) -> None:
    step.session.exits_quietly = False
    step.ask(step.start_call(step.envelope.tool, held=True))


def _asked_about(step: Step, tool: ToolUse, *, edited: bool = False) -> Call | None:
    """Return the call that began with a question, and learn the host's id of it."""
    calls = step.session.calls.values()
    if known := next((call for call in calls if call.alias and call.alias == tool.call_id), None):
        return known
    held = [call for call in calls if call.held and call.tool_name == tool.name]
    # The user may have changed its arguments at the question.
    fitting = [call for call in held if call.arguments == tool.arguments]
    fitting = fitting or (held if edited and len(held) == 1 else [])
    if not fitting or tool.call_id in (*step.session.calls, *step.session.completed):
        return None
    fitting[0].alias = tool.call_id
    if tool.call_id:
        step.session.complete(tool.call_id)  # So that it is not taken for another call later.
    return fitting[0]


def _call_for(step: Step, tool: ToolUse) -> Call | None:
    return _asked_about(step, tool) or common.call_for(step, tool)


def _before_tool(step: Step, payload: Payload) -> None:
    if (call := _asked_about(step, step.envelope.tool, edited=True)) is None:
        claude_dialect.before_tool(step, payload)
    elif call.held:
        call.started, call.arguments = step.at, step.envelope.tool.arguments
        step.announce(call)
        step.allow(call)


def _after_tool(step: Step, payload: Payload) -> None:
    if (call := _call_for(step, step.envelope.tool)) is None:
        return
    response, arguments = payload["tool_response"], Payload(call.arguments)
    result = response.get("llmContent") if response.data else payload.get("tool_response")
    step.end_call(call, "ok", result=result, duration_ms=payload.count("duration_ms"))
    if call.tool_kind == "edit":
        path = arguments.text("file_path") or arguments.text("notebook_path")
        common.file_edited(step, call, path)
    elif call.tool_kind == "skill" and (name := arguments.name("skill")):
        step.use_skill(name)


def _tool_failed(step: Step, payload: Payload) -> None:
    if call := _call_for(step, step.envelope.tool):
        status: Status = "interrupted" if payload.get("is_interrupt") is True else "error"
        took = payload.count("duration_ms")
        step.end_call(call, status, error=payload.text("error"), duration_ms=took)
        if status == "interrupted" and (turn := step.session.turn) and step.agent_id is None:
            # On a signal, a headless run exits with no further word.
            step.session.outcomes[turn.turn_id] = Outcome(turn.turn_id, status)


def _after_batch(step: Step, payload: Payload) -> None:
    """Complete the calls that show only here: those denied, and those that could not start."""
    for entry in payload.each("tool_calls"):
        tool, response = _tool_use(entry), entry["tool_response"]
        if not (tool.call_id and (call := _call_for(step, tool))):
            continue
        status: Status = "ok" if entry.get("status") == "success" else "error"
        if entry.get("status") == "cancelled":
            status = "denied" if call.held else "interrupted"
        elif response.get("error_type") == "execution_denied":
            status = "denied"
        step.end_call(call, status, error=response.text("error"), inferred=True)
    step.count_usage()


def _stop_failure(step: Step, payload: Payload) -> None:
    error = payload.text("error_details") or payload.text("last_assistant_message")
    step.end_turn("error", error=error, error_type=payload.text("error"))


HANDLERS: dict[str, Handler] = {
    **{name: each for name, each in claude_dialect.HANDLERS.items() if name != "Interrupt"},
    "SessionStart": _session_start,
    "UserPromptSubmit": _prompt,
    "UserPromptExpansion": _expansion,
    "Stop": _stop,
    "Notification": _notification,
    "PermissionRequest": _ask,
    "PreToolUse": _before_tool,
    "PostToolUse": _after_tool,
    "PostToolUseFailure": _tool_failed,
    "PostToolBatch": _after_batch,
    "StopFailure": _stop_failure,
}
