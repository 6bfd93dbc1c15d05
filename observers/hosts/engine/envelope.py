"""What a hook's payload is about, in terms that are the same for every host."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class ToolUse(Struct, frozen=True, kw_only=True):
    """The tool call that a payload names. With no id, it is known by its name and arguments."""

    call_id: str | None = None
    name: str | None = None
    arguments: dict[str, Any] = {}
    #: The MCP server that offers the tool.
    server: str | None = None


class Envelope(Struct, frozen=True, kw_only=True):
    """All that shared code knows of a payload. Each host says where in its own these are."""

    #: The hook event, as the host spells it.
    event: str
    #: It may be a sub-agent's own, if that sub-agent was started under the same id.
    session_id: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    cwd: str | None = None
    at: datetime | None = None
    #: The model that the agent is using.
    model: str | None = None
    #: The path of the transcript of the agent or sub-agent that the payload is about.
    transcript: str | None = None
    #: Whether a session starts or is restored here.
    starts: bool = False
    #: Whether it wakes an ended session. Anything else is an echo of what has been completed.
    reopens: bool = False
    #: Whether it shows the agent at work on the same prompt, though it may have stopped before.
    continues: bool = False
    #: Whether it does so only if it comes hard on a stop, or on the end of a user's hook for that.
    may_continue: bool = False
    #: Whether it ends a session whose transcript's last rows may be saved a moment later.
    precedes_rows: bool = False
    tool: ToolUse = ToolUse()
