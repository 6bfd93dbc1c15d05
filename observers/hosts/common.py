"""Translations that need only a payload's envelope, and so serve any host."""

import os

from msgspec.structs import replace

from observers import events as e
from observers.hosts.envelope import ToolUse
from observers.hosts.state import Call
from observers.hosts.step import Step


def prompt(step: Step, text: str | None) -> None:
    """Start a turn, unless the prompt is a sub-agent's."""
    if step.agent_id is None:
        step.start_turn(step.envelope.turn_id, text)
    elif agent := step.session.agents.get(step.agent_id):
        agent.prompt = text


def call_for(step: Step, tool: ToolUse | None = None) -> Call | None:
    """Return the call that the payload is about, or `None` if that is already complete.

    A call whose start we never saw is started now.
    """
    tool = tool or step.envelope.tool
    if tool.call_id in step.session.completed and tool.call_id not in step.session.calls:
        return None
    return step.find_call(tool) or step.start_call(tool, inferred=True)


def ask_permission(step: Step) -> None:
    tool = step.envelope.tool
    # The id that a question carries need not be that of the call.
    if call := step.find_call(tool) or step.find_call(replace(tool, call_id=None)):
        step.ask(call)
    else:
        about = {"tool_name": tool.name, "arguments": tool.arguments}
        step.emit(e.PermissionRequested, **about)
        step.emit(e.PermissionResolved, decision="unknown", inferred=True, **about)


def file_edited(step: Step, call: Call, path: str | None) -> None:
    if path:
        path = os.path.normpath(os.path.join(step.envelope.cwd or "", path))
        about = {"tool_name": call.tool_name, "call_id": call.call_id, "agent_id": call.agent_id}
        step.emit(e.AfterFileEdit, path=path, **about)
