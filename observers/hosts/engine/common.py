"""Translations that need only a payload's envelope, and so serve any host."""

from typing import Any

from msgspec.structs import replace

from observers import events as e
from observers.events.meaning import command_of, paths_of
from observers.hosts.engine.payload import Payload, ToolUse
from observers.hosts.engine.state import Call
from observers.hosts.engine.step import Step
from observers.util.values import freeze


def prompt(step: Step, text: str | None) -> None:
    """Start a turn, unless the prompt is a sub-agent's."""
    if step.agent_id is None:
        step.start_turn(step.envelope.turn_id, text)
    elif agent := step.session.agents.get(step.agent_id):
        agent.prompt = text


def message_row(step: Step, row: Payload) -> None:
    """Keep a message that was typed during the turn, for a host that has no hook for one."""
    if step.agent_id is None and step.at:
        step.add_message(row.text("text"))


def start_call(step: Step) -> Call | None:
    """Start the call that the payload announces, unless we know of it already."""
    tool, session = step.envelope.tool, step.session
    marker = _late_start(tool)
    if marker in session.completed:
        session.completed.remove(marker)
        return None
    return None if tool.call_id in session.calls else step.start_call(tool)


def call_for(step: Step, tool: ToolUse | None = None) -> Call | None:
    """Return the call that the payload is about, or `None` if that is already complete.

    A call whose start we never saw is started now.
    """
    tool = tool or step.envelope.tool
    if tool.call_id in step.session.completed and tool.call_id not in step.session.calls:
        return None
    if call := _find_call(step, tool):
        return call
    if tool.call_id:
        step.session.complete(_late_start(tool))
    return step.start_call(tool, inferred=True)


def _late_start(tool: ToolUse) -> str:
    """Return the marker of a call whose start is late. Without it, a reused id is a new call."""
    return f"start of {tool.call_id}"


def _find_call(step: Step, tool: ToolUse) -> Call | None:
    """Return the open call of that id or, with no id, the one that fits best."""
    if tool.call_id:
        return step.session.calls.get(tool.call_id)
    return max(
        (call for call in step.session.calls.values() if call.tool_name == tool.name),
        key=lambda call: (
            call.arguments == tool.arguments,
            sum(tool.arguments.get(key) == value for key, value in call.arguments.items()),
            call.agent_id == step.agent_id,
        ),
        default=None,
    )


def ask_permission(step: Step) -> None:
    tool = step.envelope.tool
    # The id in a permission request need not be that of the call.
    if call := _find_call(step, tool) or _find_call(step, replace(tool, call_id=None)):
        step.ask(call)
    else:
        kind = step.host.tool_kind(tool.name or "")
        about: dict[str, Any] = {"tool_name": tool.name, "arguments": tool.arguments}
        about["command"] = command_of(kind, tool.arguments)
        about["paths"] = freeze(paths_of(kind, tool.arguments, step.envelope.cwd))
        step.emit(e.PermissionRequested, **about)
        step.emit(e.PermissionResolved, decision="unknown", inferred=True, **about)


def model_answered(step: Step, row: Payload) -> None:
    """Note the model of one of the main agent's answers, for a host with no hook for a switch."""
    if model := row.name("model"):
        step.use_model(model)
        step.session.context_window = row.count("window")


def skill_used(step: Step, name: str | None, path: str | None = None) -> None:
    if name:
        step.use_skill(name, path)


def file_edited(step: Step, call: Call, hunks: str | None = None) -> None:
    """Report a call's edit of the files that it names. `hunks` are known only if that is one."""
    paths = step.paths_of(call)
    step.edited(call, {paths[0]: hunks} if len(paths) == 1 else {})
