"""What a translator remembers between payloads. It is plain data, so the daemon can store it."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from observers.hosts.engine.facts import Cause, Cursor, Outcome, Unhooked, Usage
from observers.hosts.engine.payload import ToolUse


class Call(Struct, kw_only=True):
    """A tool call that has started."""

    call_id: str
    tool_name: str
    tool_kind: str
    arguments: dict[str, Any]
    turn_id: str | None
    agent_id: str | None
    started: datetime | None
    asked: bool = False
    #: Whether its start is yet to be told, since the host asks about a call before announcing it.
    held: bool = False
    #: The host's own id of it, if that came only after we had given it one.
    alias: str | None = None


class Failure(Struct):
    """A tool call whose result, in the transcript, is an error."""

    tool: ToolUse
    error: str | None
    cause: Cause | None
    at: datetime
    agent_id: str | None


class Stop(Struct, kw_only=True):
    """The agent has answered, but its tokens may be late and a user's hook may make it go on."""

    key: str
    at: datetime | None
    response: Any
    #: How many events have an id from `key` already.
    told: int = 0
    #: The time of the last sub-agent's payload that was told while a user's hook ran.
    overtaken: datetime | None = None


class Turn(Struct, kw_only=True):
    turn_id: str
    prompt: str | None
    started: datetime | None
    requests: int = 0
    response: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    skills: list[str] = []
    stop: Stop | None = None
    #: Whether a user's hook has overruled a stop, and its reason is yet to come as a prompt.
    prolonged: bool = False


class SubAgent(Struct, kw_only=True):
    name: str
    prompt: str | None
    turn_id: str | None
    started: datetime | None
    #: Whether it has called a model, for a host that does not say who makes a tool call.
    working: bool = False
    #: What it last said, for a host that does not repeat that at its end.
    response: str | None = None


class Compaction(Struct, kw_only=True):
    trigger: str | None
    turn_id: str | None
    agent_id: str | None
    started: datetime | None


class Session(Struct, kw_only=True):
    session_id: str | None
    #: When we first heard of it. Earlier rows of its transcript are history.
    since: datetime | None
    started: bool = False
    ended: bool = False
    model: str | None = None
    turn: Turn | None = None
    had_turn: bool = False
    #: Whether the host has made requests that it reports nowhere, since the last turn ended.
    unseen: bool = False
    #: Whether its host may exit cleanly without a hook for that.
    exits_quietly: bool = False
    #: Its host's process id, if it is observed live, and whether an earlier session had the same.
    process: str | None = None
    shares_process: bool = False
    #: The names of the options on the agent's command line, if it is observed live.
    options: list[str] | None = None
    calls: dict[str, Call] = {}
    agents: dict[str, SubAgent] = {}
    #: What sub-agents that have yet to start were asked to do.
    briefs: list[str] = []
    compaction: Compaction | None = None
    #: Requests under way, for a host that announces them.
    requests: dict[str, Usage] = {}
    plugins: list[str] = []
    #: The latest ids that were completed, since hosts repeat themselves.
    completed: list[str] = []
    #: By sub-agent, and under "" for the main agent.
    cursors: dict[str, Cursor] = {}
    #: Read from the transcript, and not yet told.
    usage: dict[str, Usage] = {}
    outcomes: dict[str, Outcome] = {}
    unhooked: list[Unhooked] = []
    failures: list[Failure] = []
    #: The calls that the transcript had before any hook told of them, until it has their results.
    written: dict[str, ToolUse] = {}
    #: When the host had run its hooks for the end of a turn, and whether one made the turn go on.
    verdicts: list[tuple[datetime, bool]] = []

    def complete(self, subject: str) -> None:
        self.completed.append(subject)
        del self.completed[:-256]
