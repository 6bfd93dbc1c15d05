"""Translations of the hook events that several hosts send in the same shape."""

import os

from observers import events as e
from observers.hosts.payload import Payload
from observers.hosts.state import Call
from observers.hosts.step import Step


def session_start(step: Step, payload: Payload) -> None:
    session, source = step.session, payload.text("source") or "startup"
    if source != "compact":
        if session.started:
            step.end_session("restarted", "unknown", inferred=True)
        session.started, session.ended, session.since = True, False, step.at
        session.completed.clear()
        config = {k: v for k in ("model", "permission_mode", "cwd") if (v := payload.text(k))}
        if source == "startup":
            step.emit(e.AppStartup, reason=source, config=config)
        kind = e.SessionRestore if source in ("resume", "fork") else e.SessionStart
        step.emit(kind, reason=source, config=config)
    if (model := payload.name("model")) and step.agent_id is None:
        step.use_model(model)


def session_end(step: Step, payload: Payload) -> None:
    reason = payload.text("reason")
    step.end_session(reason, "interrupted")
    if reason not in ("clear", "resume"):
        step.emit(e.AppShutdown, reason=reason)


def prompt(step: Step, payload: Payload) -> None:
    if step.agent_id is None:
        step.start_turn(payload.name(step.host.turn_field), payload.text("prompt"))
    elif agent := step.session.agents.get(step.agent_id):
        agent.prompt = payload.text("prompt")


def stop(step: Step, payload: Payload) -> None:
    if step.agent_id is None:
        step.end_turn("ok", response=payload.get("last_assistant_message"))


def interrupt(step: Step, payload: Payload) -> None:
    if payload.text("reason") == "permission_denied":
        asked = [call for call in step.session.calls.values() if call.asked]
        step.abandon(asked, "interrupted", refused=True)
    if step.agent_id is None:
        step.end_compaction("interrupted", inferred=True)
        step.end_turn("interrupted")
    else:
        step.end_agent(step.agent_id, "interrupted")


def before_tool(step: Step, payload: Payload) -> None:
    if payload.name("tool_use_id") not in step.session.calls:
        start_call(step, payload, inferred=False)


def start_call(step: Step, payload: Payload, *, inferred: bool) -> Call:
    name, arguments = payload.name("tool_name") or "unknown", payload.mapping("tool_input")
    server = name.split("__")[1] if name.startswith("mcp__") else None
    if (server := payload["mcp_context"].name("server_name") or server) and not inferred:
        step.use_plugin(server)
    call = step.start_call(payload.name("tool_use_id"), name, arguments, inferred)
    if call.tool_kind == "agent":
        brief = payload["tool_input"].text("prompt") or payload["tool_input"].text("message")
        step.session.briefs += [brief] if brief else []
    return call


def call_for(step: Step, payload: Payload) -> Call | None:
    """Return the call that a payload is about, or `None` if that is already complete.

    A call whose start we never saw is started now.
    """
    if call_id := payload.name("tool_use_id"):
        call = step.session.calls.get(call_id)
        if call is None and call_id in step.session.completed:
            return None
    else:
        call = step.find_call(payload.name("tool_name"), payload.mapping("tool_input"))
    return call or start_call(step, payload, inferred=True)


def permission_request(step: Step, payload: Payload) -> None:
    name, arguments = payload.name("tool_name"), payload.mapping("tool_input")
    if call := step.find_call(name, arguments):
        step.ask(call)
    else:
        step.emit(e.PermissionRequested, tool_name=name, arguments=arguments)
        about = {"tool_name": name, "arguments": arguments}
        step.emit(e.PermissionResolved, decision="unknown", inferred=True, **about)


def file_edited(step: Step, payload: Payload, call: Call, path: str | None) -> None:
    if path:
        path = os.path.normpath(os.path.join(payload.text("cwd") or "", path))
        about = {"tool_name": call.tool_name, "call_id": call.call_id, "agent_id": call.agent_id}
        step.emit(e.AfterFileEdit, path=path, **about)


def subagent_start(step: Step, payload: Payload) -> None:
    briefs, step.session.briefs = step.session.briefs, []
    # Claude Code compacts through sub-agents of no type, which are not the user's.
    if step.agent_id and payload.get("agent_type") != "":
        brief = briefs[0] if len(briefs) == 1 else None
        step.start_agent(step.agent_id, payload.name("agent_type") or "agent", brief, False)


def subagent_stop(step: Step, payload: Payload) -> None:
    step.count_usage()
    if step.agent_id:
        step.end_agent(step.agent_id, "ok", response=payload.get("last_assistant_message"))


def before_compaction(step: Step, payload: Payload) -> None:
    step.start_compaction(payload.text("trigger"))


def after_compaction(step: Step, payload: Payload) -> None:
    if step.session.compaction is None:
        step.start_compaction(payload.text("trigger"), inferred=True)
    step.count_usage()
    step.end_compaction("ok")


def denial(reason: str) -> dict[str, object]:
    verdict = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}


#: Codex took these names from Claude Code.
HANDLERS = {
    "SessionStart": session_start,
    "SessionEnd": session_end,
    "UserPromptSubmit": prompt,
    "Stop": stop,
    "Interrupt": interrupt,
    "PreToolUse": before_tool,
    "PermissionRequest": permission_request,
    "SubagentStart": subagent_start,
    "SubagentStop": subagent_stop,
    "PreCompact": before_compaction,
    "PostCompact": after_compaction,
}
