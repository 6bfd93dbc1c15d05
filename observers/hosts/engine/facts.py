"""Facts: what transcripts say, in terms that are the same for every host."""

from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from observers.events import Status


class Unhooked(Struct):
    """Something that no hook reports. One of the host's `row_handlers` translates it."""

    event: str
    fields: dict[str, Any] = {}
    at: datetime | None = None
    agent_id: str | None = None


class Usage(Struct, kw_only=True, omit_defaults=True):
    """One request to a model. Every field but `at` is one of `AfterModelCall`."""

    call_id: str
    model: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    at: datetime | None = None
    duration_ms: float | None = None
    response: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    web_searches: int | None = None
    tier: str | None = None
    region: str | None = None
    host_cost_usd: float | None = None
    context_window: int | None = None
    plan_percent: float | None = None
    #: Whether the answer may still be streaming, so that the same request can come again.
    partial: bool = False
    #: Whether it is the difference between the host's own total and the requests that we saw.
    inferred: bool = False


class SideUsage(Usage, kw_only=True):
    """A request that is made on the agent's behalf, such as to compact, advise or review."""


class RelayedUsage(Usage, kw_only=True):
    """A sub-agent's request in its parent's file. If it is `partial`, it stays so."""


class Uncounted(Struct):
    """The transcript lacks tokens that were spent here, or may do so as it is damaged."""


class Outcome(Struct):
    """How a tool call or a turn ended."""

    subject: str
    status: Status
    error: str | None = None
    #: A command's output, where the call's result does not have it all.
    output: str | None = None
    #: The hunks of each file that it has changed.
    diffs: dict[str, str | None] = {}


class Opened(Struct, kw_only=True):
    """Whose transcript this is. A sub-agent's has `agent_id`, and its parent's `session_id`."""

    session_id: str
    cwd: str | None = None
    branch: str | None = None
    forked: bool = False
    agent_id: str | None = None
    agent_name: str | None = None


class Prompt(Struct):
    """A turn starts or, in a sub-agent's transcript, its work does."""

    turn_id: str
    text: str | None
    #: The id of its row, where a fork's copy keeps that and may not keep the turn's.
    row_id: str | None = None


class OwnPrompt(Prompt):
    """A turn starts that the agent gave itself. Its `text` is not the user's, and is not used."""

    #: The background task that reports in it, if one does.
    task_id: str | None = None


class Message(Struct):
    """The user typed something during a turn, and it has joined that turn."""

    text: str
    #: The id of its row, if the transcript may repeat that.
    row_id: str | None = None


class TaskStarted(Struct):
    """A command or a sub-agent goes on in the background. A sub-agent's id is its task's."""

    task_id: str
    #: Whether the transcript may never tell of its end. History counts it only if it does.
    ends_unseen: bool = False


class TaskEnded(Struct):
    task_id: str
    status: Status


class Answer(Struct):
    """The model said something. If `last`, it has stopped, unless a hook makes it go on."""

    text: str | None
    last: bool = False
    #: Whether it repeats a sub-agent's answer, so that no request of this agent lies behind it.
    relayed: bool = False


class Ended(Struct):
    """The latest turn is over or, in a sub-agent's transcript, its work is."""

    status: Status
    error: str | None = None


class Verdict(Struct):
    """The host has run its hooks for the end of a turn, one of which may make the turn go on."""

    goes_on: bool


class Called(Struct, kw_only=True):
    """A tool call starts."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    server: str | None = None
    cwd: str | None = None
    #: The skills that it has used if it succeeds, each with its folder if that is known.
    skills: dict[str, str | None] = {}


class Returned(Struct):
    """A tool call is over. An `Outcome` that came earlier overrules its status."""

    call_id: str
    status: Status
    error: str | None = None
    result: Any = None
    #: The hunks of the file that it has changed.
    diff: str | None = None


class Compacted(Struct, kw_only=True):
    """A compaction is over."""

    trigger: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    duration_ms: float | None = None

    def began(self, ended: datetime) -> datetime:
        try:
            return ended - timedelta(milliseconds=self.duration_ms or 0)
        except OverflowError:
            return ended


class SkillUsed(Struct):
    name: str
    path: str | None = None


class Exited(Struct):
    """The host's process has exited. This fact has no time of its own."""


class Forked(Struct):
    """The rows before this point were copied from another session."""

    #: Whether that session's own file still has them.
    parent_kept: bool


Fact = (
    Usage
    | Uncounted
    | Outcome
    | Opened
    | Prompt
    | Message
    | TaskStarted
    | TaskEnded
    | Answer
    | Ended
    | Verdict
    | Called
    | Returned
    | Compacted
    | SkillUsed
    | Unhooked
    | Exited
    | Forked
)


class Cursor(Struct, omit_defaults=True):
    """How far a transcript has been read, and the agent and the turn at that point."""

    path: str
    offset: int = 0
    turn_id: str | None = None
    agent_id: str | None = None
    #: The time of the latest row that had one.
    at: datetime | None = None
    #: The private state of the host's reader. It is stored in the checkpoint.
    memory: dict[str, Any] = {}
    #: Whether a row that gave no fact has shown that the file is the host's.
    recognized: bool = False
    #: Why some of the file could not be read.
    problem: str | None = None
    #: Whether damage may have cost tokens, until an `Uncounted` has said so.
    lost: bool = False
    #: Whether the latest reading stopped before the end of the file.
    incomplete: bool = False
