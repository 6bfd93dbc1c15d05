"""OpenCode's tool calls, and its questions about them."""

from typing import Any

from observers.events import Status
from observers.hosts.engine import common
from observers.hosts.engine.payload import Payload, ToolUse
from observers.hosts.engine.step import Step

_REFUSED = ("The user rejected permission", "The user has specified a rule")
_CANCELLED = ("Tool execution aborted", "Task cancelled", "Cancelled")


def named(about: Payload, arguments: dict[str, Any]) -> ToolUse:
    """Return the call that the model made. For a faulty one, OpenCode runs the tool `invalid`."""
    if about.get("tool") == "invalid":
        return ToolUse(call_id=about.name("callID"), name=Payload(arguments).name("tool"))
    return ToolUse(call_id=about.name("callID"), name=about.name("tool"), arguments=arguments)


def after(step: Step, payload: Payload) -> None:
    """End a call that returned. One that threw has only its part of the message: see `changed`."""
    if (call := common.call_for(step)) is None:
        return
    if payload["input"].get("tool") == "invalid":
        step.end_call(call, "error", error=payload["input"]["args"].text("error"))
        return
    output, details = payload["output"], payload["output"]["metadata"]
    status, error = _shell_outcome(output) if call.tool_kind == "shell" else ("ok", None)
    # A tool of an MCP server gives its `content`.
    step.end_call(call, status, error=error, result=output.get("output") or output.get("content"))
    if call.tool_kind == "edit":
        patched = [f.text("movePath") or f.text("filePath") for f in details.each("files")]
        for path in patched or [Payload(call.arguments).text("filePath")]:
            common.file_edited(step, call, path)
    elif call.tool_kind == "skill" and (name := Payload(call.arguments).name("name")):
        step.use_skill(name, details.text("dir"))


def _shell_outcome(output: Payload) -> tuple[Status, str | None]:
    code = output["metadata"].get("exit")
    if code == 0:
        return "ok", None
    if type(code) is int:
        return "error", f"Exit code {code}"
    if "User aborted the command" in (output.text("output") or "")[-500:]:
        return "interrupted", None
    return "error", "The command timed out or was killed"


def changed(step: Step, part: Payload) -> None:
    state = part["state"]
    asked, error, child = state["input"], state.text("error"), state["metadata"].name("sessionId")
    if state.get("status") == "error":
        if call := common.call_for(step, named(part, state.mapping("input"))):
            refused, cancelled = ((error or "").startswith(w) for w in (_REFUSED, _CANCELLED))
            status: Status = "denied" if refused else "interrupted" if cancelled else "error"
            step.end_call(call, status, error=error)
    # A task that takes up an earlier sub-agent creates no session.
    elif state.get("status") == "running" and child and child == asked.name("task_id"):
        step.start_agent(child, asked.name("subagent_type") or "agent", asked.text("prompt"), False)


def asked(step: Step, question: Payload) -> None:
    """The question whether a repeated call is a loop names no call, and is about the latest."""
    call = step.session.calls.get(question["tool"].name("callID") or "")
    if call := call or next(reversed(step.calls_of(step.agent_id)), None):
        call.alias = question.name("id")
        step.ask(call, question.text("permission"))


def replied(step: Step, reply: Payload) -> bool:
    """Resolve a question, and say whether the user has refused."""
    refused = reply.text("reply") == "reject"
    for call in list(step.session.calls.values()):
        if call.asked and call.alias == reply.name("requestID"):
            if refused:
                step.end_call(call, "denied")
            else:
                step.allow(call)
    return refused
