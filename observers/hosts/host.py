"""What sets one coding agent apart from the others, as data."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from observers.hosts.payload import Payload
from observers.hosts.setup import Settings
from observers.hosts.state import Outcome, Usage

if TYPE_CHECKING:
    from observers.hosts.step import Step


class Host(Struct, frozen=True, kw_only=True):
    """A coding agent."""

    name: str
    title: str
    provider: str
    settings: Settings
    #: The hook events that we subscribe to, each with its translation.
    handlers: Mapping[str, Callable[["Step", Payload], None]]
    #: For a hook event that we need only in some cases, the `matcher` that picks those.
    matchers: Mapping[str, str] = {}
    #: Its other hook events, which mean nothing to observers.
    ignored: frozenset[str] = frozenset()
    #: The hook event that comes before a tool runs.
    before_tool: str
    #: What that hook prints to refuse the call, for a reason.
    denial: Callable[[str], Mapping[str, object]]
    turn_field: str = "turn_id"
    tool_kinds: Mapping[str, str]
    #: Tells what one row of the transcript holds: a turn's id, a request or an outcome.
    read_row: Callable[[Payload], str | Usage | Outcome | None] | None = None
    #: Where a sub-agent's transcript is, from the one that its payloads name.
    agent_transcript: str = "{path}"
    #: The variable in which it gives hooks its process id.
    pid_variable: str = ""
    #: The events that it gives, beside those that every host gives, and how.
    direct: frozenset[str]
    inferred: frozenset[str]

    def tool_kind(self, tool_name: str) -> str:
        """Return the host-neutral kind of a tool."""
        return self.tool_kinds.get(tool_name, "mcp" if tool_name.startswith("mcp_") else "other")

    def gives(self, event: str) -> str | None:
        """Say whether the event of that name comes "direct", "inferred" or (`None`) never."""
        if event in self.direct or event in _ALL_DIRECT:
            return "direct"
        return "inferred" if event in self.inferred or event in _ALL_INFERRED else None


def names(text: str) -> frozenset[str]:
    """Return the words of `text`."""
    return frozenset(text.split())


def kinds(**tools: str) -> dict[str, str]:
    """Turn each kind's tool names into each tool's kind."""
    return {name: kind for kind, listed in tools.items() for name in listed.split()}


_ALL_DIRECT = names(
    """AppStartup AppShutdown SessionStart SessionRestore BeforeSessionEnd SessionEnd
    BeforeConversationTurn AfterConversationTurn BeforeToolExecution AfterToolExecution ToolError
    AfterFileEdit BeforeCompaction PermissionRequested AfterModelCall"""
)
_ALL_INFERRED = names(
    "AppCrash SkillInvoked BeforePluginConnect AfterPluginConnect PermissionResolved"
)
