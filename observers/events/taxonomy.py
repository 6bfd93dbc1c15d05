"""The one table of events and their names, which the parser, the commands and the docs read."""

from typing import NamedTuple

from observers.events import types as t
from observers.events.types import Event


class EventInfo(NamedTuple):
    """An event, its family, and what other hook systems call it."""

    family: str
    event: type[Event]
    opensin: str = ""
    openclacky: str = ""
    session_buddy: str = ""

    @property
    def aliases(self) -> list[str]:
        return [alias for alias in (self.opensin, self.openclacky, self.session_buddy) if alias]


TABLE = (
    EventInfo("App", t.AppStartup),
    EventInfo("App", t.AppShutdown),
    EventInfo("App", t.AppCrash),
    EventInfo("Session", t.SessionStart, "agent:init", session_buddy="SESSION_START"),
    EventInfo("Session", t.SessionRestore),
    EventInfo("Session", t.SessionRollback, openclacky="session_rollback"),
    EventInfo("Session", t.BeforeSessionEnd, session_buddy="PRE_SESSION_END"),
    EventInfo("Session", t.SessionEnd, session_buddy="SESSION_END"),
    EventInfo("Conversation", t.BeforeConversationTurn, openclacky="on_start"),
    EventInfo("Conversation", t.AfterConversationTurn, "agent:complete", "on_complete"),
    EventInfo("Conversation", t.BeforeIteration, "turn:before", "on_iteration"),
    EventInfo("Conversation", t.AfterIteration, "turn:after"),
    EventInfo("Conversation", t.AgentError, "agent:error", session_buddy="POST_ERROR"),
    EventInfo("Model", t.BeforeModelCall, "llm:before"),
    EventInfo("Model", t.AfterModelCall, "llm:after"),
    EventInfo("Model", t.ModelSwitch),
    EventInfo(
        "Tools", t.BeforeToolExecution, "tool:before", "before_tool_use", "PRE_TOOL_EXECUTION"
    ),
    EventInfo("Tools", t.AfterToolExecution, "tool:after", "after_tool_use", "POST_TOOL_EXECUTION"),
    EventInfo("Tools", t.ToolError, openclacky="on_tool_error"),
    EventInfo("Tools", t.AfterFileEdit, session_buddy="POST_FILE_EDIT"),
    EventInfo("Sub-agents", t.BeforeSubAgentExecution),
    EventInfo("Sub-agents", t.AfterSubAgentExecution),
    EventInfo("Compaction", t.BeforeCompaction),
    EventInfo("Compaction", t.AfterCompaction),
    EventInfo("Skills", t.BeforeSkillLoad),
    EventInfo("Skills", t.AfterSkillLoad),
    EventInfo("Skills", t.BeforeSkillUnload),
    EventInfo("Skills", t.AfterSkillUnload),
    EventInfo("Skills", t.SkillInvoked),
    EventInfo("Plugins", t.BeforePluginConnect),
    EventInfo("Plugins", t.AfterPluginConnect),
    EventInfo("Plugins", t.BeforePluginDisconnect),
    EventInfo("Plugins", t.AfterPluginDisconnect),
    EventInfo("Trust", t.TrustVerification),
    EventInfo("Trust", t.PermissionRequested),
    EventInfo("Trust", t.PermissionResolved),
    EventInfo("Memory", t.BeforeCheckpoint, session_buddy="PRE_CHECKPOINT"),
    EventInfo("Memory", t.AfterCheckpoint, session_buddy="POST_CHECKPOINT"),
    EventInfo("Memory", t.BeforeReflectionStore, session_buddy="PRE_REFLECTION_STORE"),
    EventInfo("Memory", t.AfterReflectionStore, session_buddy="POST_REFLECTION_STORE"),
)

ALL: tuple[type[Event], ...] = tuple(row.event for row in TABLE)
BY_NAME = {event.__name__: event for event in ALL}

#: The event that completes each Before event that has one.
COMPLETION = {
    event: BY_NAME[name.replace("Before", "After")]
    for name, event in BY_NAME.items()
    if name.startswith("Before") and name.replace("Before", "After") in BY_NAME
}

#: The fields that hold what the user and the agent said and did, as opposed to when and how.
CONTENT_FIELDS = frozenset(
    {"arguments", "result", "prompt", "response", "messages", "tool_calls", "content"}
    | {"config", "metadata", "error", "traceback", "command", "paths", "output", "diff"}
)

_IGNORED = str.maketrans("", "", "_-: ")


def fold(name: str) -> str:
    """Return `name` without what does not matter in it: letter case and separators."""
    return name.translate(_IGNORED).lower()


_BY_FOLDED = {fold(name): row.event for row in TABLE for name in (row.event.__name__, *row.aliases)}
# Coding agents' hook names are not aliases, but people try them, and fuzzy matching would mislead.
_HOSTS_NAMES = {
    **dict.fromkeys(("pretooluse", "beforetool"), "BeforeToolExecution"),
    **dict.fromkeys(("posttooluse", "aftertool"), "AfterToolExecution"),
    **dict.fromkeys(("userpromptsubmit", "beforeagent"), "BeforeConversationTurn"),
    **dict.fromkeys(("stop", "afteragent"), "AfterConversationTurn"),
    **dict.fromkeys(("precompact", "precompress"), "BeforeCompaction"),
    "postcompact": "AfterCompaction",
    "posttoolusefailure": "ToolError",
    "subagentstart": "BeforeSubAgentExecution",
    "subagentstop": "AfterSubAgentExecution",
}


def resolve(name: str | type[Event]) -> type[Event]:
    """Return the event class for a class, name or alias, or raise `ValueError` with the nearest."""
    if isinstance(name, type) and name in ALL:
        return name
    if not isinstance(name, str):
        raise TypeError(f"expected an event class or its name, not {name!r}")
    if event := _BY_FOLDED.get(fold(name)):
        return event

    from observers.util.text import suggestion

    hint = (
        suggestion(_HOSTS_NAMES.get(fold(name), fold(name)), BY_NAME)
        or " `observers events` lists them."
    )
    raise ValueError(f"{name[:100]!r} is not an event.{hint}")


def snake_case(event: type[Event]) -> str:
    """Return `after_tool_execution` for `AfterToolExecution`."""
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in event.__name__)[1:]
