"""pi's extension events, as `{event, ctx}`."""

import os
import re
from typing import Any

from observers import events as e
from observers.events import Status
from observers.hosts.engine import common, edits, outputs
from observers.hosts.engine.facts import Outcome, Usage
from observers.hosts.engine.host import Handler
from observers.hosts.engine.payload import Envelope, Payload, ToolUse
from observers.hosts.engine.step import Step

#: The name for every event that we do not translate. Each release of pi adds some.
OTHER = "other"
_ENDING = r"(?:\A|\n\n)Command (?:exited with code (-?\d{1,10})|aborted|timed out .*)\Z"
# What pi makes of `/skill:name words`.
_SKILL = re.compile(r'<skill name="([^"]+)" location="([^"]+)">\n.*\n</skill>\s*(.*)', re.S)


def envelope(payload: Payload, event: str | None) -> Envelope:
    about, context = payload["event"], payload["ctx"]
    name = about.text("type")
    if not name:
        raise ValueError('it has no "event" with a "type"')
    return Envelope(
        event=name if name in HANDLERS else OTHER,
        session_id=context.name("sessionId"),
        cwd=context.text("cwd"),
        # On other events the model would reveal a switch before `model_select` does.
        model=context.name("model") if name == "session_start" else None,
        starts=name == "session_start" and about.get("reason") != "reload",
        reopens=name in ("session_start", "before_agent_start"),
        tool=ToolUse(
            call_id=about.name("toolCallId"),
            name=about.name("toolName"),
            arguments=about.mapping("input") or about.mapping("args"),
        ),
    )


def _session_start(step: Step, payload: Payload) -> None:
    given, context = payload["event"].text("reason") or "startup", payload["ctx"]
    # If we were installed during a session, a reload is its first payload.
    if given != "reload" or not step.session.started:
        resumed = given in ("startup", "reload") and context.get("resumed")
        reason = "resume" if resumed else given
        config = context.texts("model", "cwd")
        restored = reason in ("resume", "fork")
        step.start_session(reason, config, launched=given == "startup", restored=restored)


def _session_shutdown(step: Step, payload: Payload) -> None:
    _count_entries(step, payload)
    reason = payload["event"].text("reason")
    if reason != "reload":
        step.end_session(reason, "interrupted")
    if reason == "quit":
        step.emit(e.AppShutdown, reason=reason)


def _prompt(step: Step, payload: Payload) -> None:
    _count_entries(step, payload)
    if payload["event"].get("messageType") == "custom":
        step.start_own_turn(None)
    else:
        text = payload["event"].text("prompt")
        step.start_turn(None, _typed(text))
        _note_skill(step, text)


def _typed(text: str | None) -> str | None:
    found = _SKILL.fullmatch(text or "")
    return f"/skill:{found[1]} {found[3]}".rstrip() if found else text


def _note_skill(step: Step, text: str | None) -> None:
    if found := _SKILL.fullmatch(text or ""):
        step.use_skill(found[1], os.path.dirname(found[2]))


def _agent_start(step: Step, payload: Payload) -> None:
    """It comes again for a retry, and with no prompt for work that an extension begins."""
    if step.session.turn is None:
        step.start_own_turn(None)


def _agent_done(step: Step, payload: Payload) -> None:
    _count_entries(step, payload)
    if turn := step.session.turn:
        outcome = step.session.outcomes.get(turn.turn_id, Outcome("", "ok"))
        if payload["event"].get("aborted"):
            outcome = Outcome("", "interrupted")
        step.end_turn(outcome.status, error=outcome.error, response=turn.response)


def _message(step: Step, payload: Payload) -> None:
    message = payload["event"]["message"]
    if message.get("role") == "assistant":
        _answer(step, message, payload)
    elif message.get("role") == "toolResult":
        # A tool does not say which model it asked.
        _count_beside(step, message["usage"], Payload({"model": "unknown"}))
    elif message.get("role") == "user" and step.session.turn:
        turn, text = step.session.turn, _text(message)
        # The turn's own prompt comes here too.
        if turn.requests or step.host.typed(_typed(text)) != turn.prompt:
            step.add_message(_typed(text))
            _note_skill(step, text)


def _answer(step: Step, message: Payload, payload: Payload) -> None:
    status: Status = "error" if message.get("stopReason") == "error" else "ok"
    aborted = payload["ctx"].get("aborted")
    if message.get("stopReason") == "aborted" or (status == "error" and aborted):
        status = "interrupted"
    error = message.text("errorMessage") if status == "error" else None
    # pi may try again, so only a failure of the last answer is the turn's.
    step.session.outcomes.pop(step.turn_id or "", None)
    if step.turn_id and status != "ok":
        step.session.outcomes[step.turn_id] = Outcome(step.turn_id, status, error)
    # After an interrupt, pi adds an empty answer for which it has asked no model.
    if status != "interrupted" or message["usage"].count("totalTokens"):
        fields = {"duration_ms": message.amount("durationMs"), "response": _text(message)}
        _count(step, message["usage"], message, status=status, error=error, **fields)


def _count(step: Step, counts: Payload, source: Payload, **fields: Any) -> None:
    read, written = counts.count("cacheRead") or 0, counts.count("cacheWrite") or 0
    usage = Usage(
        call_id=f"{step.key}.{step.number}" if step.number else step.key,
        model=source.name("model"),
        turn_id=step.turn_id,
        response=fields.pop("response", None),
        input_tokens=(counts.count("input") or 0) + read + written,
        output_tokens=counts.count("output") or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=counts.count("cacheWrite1h"),
        # A model whose price pi does not know costs 0.
        host_cost_usd=counts["cost"].amount("total") or None,
    )
    step.end_request(usage, provider=source.name("provider") or step.host.provider, **fields)


def _count_beside(step: Step, counts: Payload, source: Payload) -> None:
    """Count a request whose result is not the turn's answer, if there was one."""
    turn = step.session.turn
    answer = turn.response if turn else None
    if counts.data:
        _count(step, counts, source)
    if turn:
        turn.response = answer


def _count_entries(step: Step, payload: Payload) -> None:
    for entry in payload["ctx"].each("usage"):
        _count_beside(step, entry["usage"], entry)


def _text(holder: Payload) -> str | None:
    return "\n".join(filter(None, (block.text("text") for block in holder.each("content")))) or None


def _tool_start(step: Step, payload: Payload) -> None:
    """Hold the call until it gets to `tool_call` and the gate. An invalid one never does."""
    if step.envelope.tool.call_id not in step.session.calls:
        step.start_call(step.envelope.tool, held=True)


def _tool_call(step: Step, payload: Payload) -> None:
    tool = step.envelope.tool
    call = step.session.calls.get(tool.call_id or "")
    if call and call.held:
        call.arguments = tool.arguments
        step.announce(call)
    else:
        common.start_call(step)


def _tool_result(step: Step, payload: Payload) -> None:
    call = common.call_for(step)
    if call is None:
        return
    text, path = _text(payload["event"]), Payload(call.arguments).text("path")
    if payload["event"].get("isError"):
        step.end_call(call, "interrupted" if payload["ctx"].get("aborted") else "error", error=text)
        return
    step.end_call(call, "ok", result=text)
    if call.tool_kind == "edit":
        written = Payload(call.arguments).text("content")
        patch = payload["event"].text("patch") or payload["event"]["details"].text("patch")
        diff = edits.of_diff(patch) or edits.between(payload["ctx"].text("before"), written)
        common.file_edited(step, call, diff)
    elif call.tool_kind == "read" and path and os.path.basename(path) == "SKILL.md":
        folder = os.path.dirname(os.path.normpath(os.path.join(step.envelope.cwd or "", path)))
        step.use_skill(os.path.basename(folder), folder)


def output(kind: str, result: Any, error: str | None) -> outputs.Output:
    text, code = outputs.plain(kind, result, error).text, None
    if kind != "shell":
        return outputs.Output(text)
    ending = re.search(_ENDING, error or "")
    if error and ending:
        text, code = error[: ending.start()], ending[1] and int(ending[1])
    return outputs.Output("" if text == "(no output)" else text, code or None)


def _tool_end(step: Step, payload: Payload) -> None:
    """End a call that had no result. If it got as far as `tool_call`, an extension blocked it."""
    if call := step.session.calls.get(step.envelope.tool.call_id or ""):
        status: Status = "error" if call.held else "denied"
        if not payload["event"].get("isError"):
            status = "ok"
        elif payload["ctx"].get("aborted"):
            status = "interrupted"
        error = None if status == "ok" else _text(payload["event"]["result"])
        step.end_call(call, status, error=error)


def _model_select(step: Step, payload: Payload) -> None:
    about = payload["event"]
    if model := about["model"].name("id"):
        step.use_model(model, about["previousModel"].name("id"), inferred=False)


def _before_compact(step: Step, payload: Payload) -> None:
    reason = payload["event"].text("reason")
    trigger = "manual" if reason == "manual" else "auto"
    step.start_compaction(trigger, tokens=payload["event"].count("tokens"))


def _compacted(step: Step, payload: Payload) -> None:
    entry = payload["event"]["compactionEntry"]
    _count_beside(step, entry["usage"], payload["ctx"])
    step.end_compaction("ok", before=entry.count("tokensBefore"))


def _branch_left(step: Step, payload: Payload) -> None:
    _count_beside(step, payload["event"]["summaryEntry"]["usage"], payload["ctx"])


def _dialog_opened(step: Step, payload: Payload) -> None:
    step.open_dialog("extension", payload["event"].text("title") or "An extension asks for input")


def _compact_failed(step: Step, payload: Payload) -> None:
    step.end_compaction("interrupted" if payload["event"].get("aborted") else "error")


HANDLERS: dict[str, Handler] = {
    "session_start": _session_start,
    "session_shutdown": _session_shutdown,
    "before_agent_start": _prompt,
    "agent_start": _agent_start,
    "agent_settled": _agent_done,
    "message_end": _message,
    "tool_execution_start": _tool_start,
    "tool_call": _tool_call,
    "tool_result": _tool_result,
    "tool_execution_end": _tool_end,
    "model_select": _model_select,
    "session_before_compact": _before_compact,
    "session_compact": _compacted,
    "session_compact_failed": _compact_failed,
    "session_tree": _branch_left,
    "ui_prompt_start": _dialog_opened,
    "ui_prompt_end": lambda step, _: step.close_dialog("extension", "unknown"),
}
