"""What sets one coding agent apart from the others, as data."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from observers.events import Event
from observers.hosts.engine.payload import Envelope, Payload
from observers.hosts.engine.plugins import Plugins
from observers.hosts.engine.setup import Settings
from observers.hosts.engine.state import Session
from observers.hosts.engine.transcript import Reader

if TYPE_CHECKING:
    from observers.hosts.engine.step import Step

Handler = Callable[["Step", Payload], None]


class SkillFolders(Struct, frozen=True, kw_only=True):
    """An agent's own folders of skills, below a project's root and below the home folder."""

    project: str
    user: str
    #: Whether it also loads the skills in `.agents/skills`.
    reads_shared: bool = True
    #: Whether a project's skill wins over a user's of the same name.
    project_first: bool = True
    #: The folder among the user's skills that holds its built-in ones.
    built_in: str = ""


class Dialect(Struct, frozen=True, kw_only=True):
    """A coding agent, as far as translating its payloads goes."""

    name: str
    title: str
    provider: str
    tool_kinds: Mapping[str, str]
    #: The kinds of tool that ask a model and whose tokens the host does not report.
    uncounted: tuple[str, ...] = ()
    skills: SkillFolders
    #: Says what a payload is about, or raises `ValueError` with what it lacks. It is given the
    #: event's name if the hook got that as an argument.
    envelope: Callable[[Payload, str | None], Envelope]
    #: The hook events that mean something to observers, each with its translation.
    handlers: Mapping[str, Handler]
    #: Its other hook events, which mean nothing to observers.
    ignored: frozenset[str] = frozenset()
    #: The hook event that comes before a tool runs.
    before_tool: str
    #: What that hook prints to refuse the call, for a reason.
    denial: Callable[[str], Mapping[str, object]]
    #: Reads its transcripts.
    reader: Reader | None = None
    #: The translation of each `Unhooked` fact that `reader` gives.
    row_handlers: Mapping[str, Handler] = {}
    #: The class of its sessions' state.
    session_type: type[Session] = Session
    #: Returns the events of tool calls whose end no hook reports, up to a time.
    end_unreported_calls: Callable[["Dialect", Session, datetime | None], list[Event]] = (
        lambda host, session, until: []
    )
    #: The events that it reports directly, and those that we infer.
    direct: frozenset[str]
    inferred: frozenset[str]

    def tool_kind(self, tool_name: str) -> str:
        """Return the host-neutral kind of a tool."""
        return self.tool_kinds.get(tool_name, "mcp" if tool_name.startswith("mcp_") else "other")

    def gives(self, event: str) -> str | None:
        """Say whether the event of that name comes "direct", "inferred" or (`None`) never."""
        if event in self.direct:
            return "direct"
        return "inferred" if event in self.inferred else None


class Host(Dialect, frozen=True, kw_only=True):
    """A coding agent in which we install hooks."""

    settings: Settings
    plugins: Plugins | None = None
    #: For a hook event that we need only in some cases, the `matcher` that picks those.
    matchers: Mapping[str, str] = {}
    #: The variable in which it gives hooks its process id.
    pid_variable: str = ""

    @property
    def subscribed(self) -> list[str]:
        """The hook events in which we install our hook."""
        return list(self.handlers)


class Guest(Dialect, frozen=True, kw_only=True):
    """A coding agent that runs the hooks which were installed for another."""

    #: The names of the hosts whose hooks it runs, the usual one first.
    of: tuple[str, ...]
    #: Says whether a payload is this agent's, given also what the hook noted of its process.
    recognizes: Callable[[Payload, Mapping[str, str]], bool]
    #: Whether it expands `$NAME` in a command itself, and refuses one that is not set.
    expands_variables: bool = False


def names(text: str) -> frozenset[str]:
    """Return the words of `text`."""
    return frozenset(text.split())


def kinds(**tools: str) -> dict[str, str]:
    """Turn each kind's tool names into each tool's kind."""
    return {name: kind for kind, listed in tools.items() for name in listed.split()}
