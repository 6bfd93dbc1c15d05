"""Claude Code's hooks."""

from msgspec.structs import replace

from observers.events import Status
from observers.hosts.claude_code import results, turns
from observers.hosts.engine import background, claude_dialect, common
from observers.hosts.engine.host import Handler
from observers.hosts.engine.payload import Envelope, Payload
from observers.hosts.engine.step import Step

_DECISIONS = {"accept": "allowed", "decline": "denied", "cancel": "denied"}
_SCOPES = {"userSettings": "user", "projectSettings": "project", "policySettings": "system"}


def envelope(payload: Payload, event: str | None) -> Envelope:
    base = claude_dialect.envelope(payload, event)
    path = base.transcript
    # Until a sub-agent stops, its payloads name only its parent's transcript.
    if path and base.agent_id and not payload.text("agent_transcript_path"):
        path = f"{path.removesuffix('.jsonl')}/subagents/agent-{base.agent_id}.jsonl"
    # When it switches to another session, it writes this one's total after the hook.
    switches = base.event == "SessionEnd" and payload.get("reason") in ("clear", "resume")
    return replace(
        base,
        turn_id=payload.name("prompt_id"),
        context_window=payload["context_window"].count("context_window_size"),
        transcript=path,
        precedes_rows=switches,
    )


def _after_tool(step: Step, payload: Payload) -> None:
    turns.deliver_queued(step)
    call = common.call_for(step)
    if call is None:
        return
    status: Status = "interrupted" if payload["tool_response"].get("interrupted") else "ok"
    took = payload.count("duration_ms")
    step.end_call(call, status, result=payload.get("tool_response"), duration_ms=took)
    arguments = Payload(call.arguments)
    if call.tool_kind == "edit":
        common.file_edited(step, call, results.diff(payload["tool_response"]))
    elif call.tool_kind == "skill":
        common.skill_used(step, arguments.name("skill"))
    elif call.tool_name in ("TaskStop", "KillShell"):
        task_id = arguments.name("task_id") or arguments.name("shell_id")
        background.end_task(step, task_id, "interrupted")


def _tool_failed(step: Step, payload: Payload) -> None:
    if payload.get("is_interrupt") is not True:
        turns.deliver_queued(step)
    if call := common.call_for(step):
        status: Status = "interrupted" if payload.get("is_interrupt") is True else "error"
        took = payload.count("duration_ms")
        step.end_call(call, status, error=payload.text("error"), duration_ms=took)


def _stop_failure(step: Step, payload: Payload) -> None:
    kind = payload.text("error")
    error = payload.text("last_assistant_message") or payload.text("error_details") or kind
    if step.agent_id:
        step.end_agent(step.agent_id, "error", error=error)
    else:
        step.end_turn("error", error=error, error_type=kind)


def _expansion(step: Step, payload: Payload) -> None:
    name = payload.name("command_name")
    if name and payload.get("expansion_type") != "mcp_prompt":
        step.use_skill(name, scope=_SCOPES.get(payload.text("command_source") or ""))


def _model_switch(step: Step, payload: Payload) -> None:
    model = payload.name("to_model")
    if model and step.agent_id is None:
        step.use_model(model, payload.name("from_model"), inferred=False)


def _form_opened(step: Step, payload: Payload) -> None:
    server = payload.name("mcp_server_name")
    calls = [c for c in step.session.calls.values() if c.tool_name.startswith(f"mcp__{server}__")]
    step.open_dialog(f"form {server}", payload.text("message"), calls[-1] if calls else None)


def _form_closed(step: Step, payload: Payload) -> None:
    decision = _DECISIONS.get(payload.text("action") or "", "unknown")
    step.close_dialog(f"form {payload.name('mcp_server_name')}", decision)


HANDLERS: dict[str, Handler] = {
    **claude_dialect.HANDLERS,
    "UserPromptSubmit": turns.prompt,
    "Stop": turns.stop,
    "Interrupt": turns.interrupt,
    "UserPromptExpansion": _expansion,
    "PostToolUse": _after_tool,
    "PostToolUseFailure": _tool_failed,
    "StopFailure": _stop_failure,
    "PostModelSwitch": _model_switch,
    "Elicitation": _form_opened,
    "ElicitationResult": _form_closed,
}
ROW_HANDLERS: dict[str, Handler] = {
    "TaskStarted": turns.task_started_row,
    "TaskEnded": background.task_ended_row,
    "Ended": background.agent_ended_row,
    "Message": turns.message_row,
    "Prompt": turns.prompt_row,
}
