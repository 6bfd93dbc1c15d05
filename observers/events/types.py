"""One frozen struct per event. Private bases hold the fields that several events share."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from observers.events.ids import next_id
from observers.util.values import FrozenDict, FrozenList, freeze, rfc3339, thaw

Status = Literal["ok", "error", "denied", "interrupted", "unknown"]
Origin = Literal["user", "agent"]
Asks = Literal["permission", "question"]
# The bounds keep out NaN, infinity, and what a snapshot cannot hold.
_BOUNDS = msgspec.Meta(ge=-(2**63), le=2**63 - 1)
_Count = Annotated[int, _BOUNDS]
_Time = Annotated[float, _BOUNDS]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=2**63 - 1)]
#: The types of the fields that never hold free text, and so need no redaction.
NON_TEXT_TYPES = (Status, Origin, Asks, bool, _Count | None, _Time | None, _Amount | None)

_NO_KEYS: Mapping[str, Any] = FrozenDict()
_NO_ITEMS: Sequence[Any] = FrozenList()

_now = partial(datetime.now, UTC)


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What every event has. `inferred` is true when we deduced the event and no host sent it."""

    event_id: str = msgspec.field(default_factory=next_id)
    timestamp: datetime = msgspec.field(default_factory=_now)
    session_id: str | None = None
    host: str | None = None
    project: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    inferred: bool = False
    secrets: Sequence[str] = _NO_ITEMS

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            raise TypeError("the event taxonomy is closed: events cannot be subclassed")

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form: flat, with every field, and the caller's to change."""
        data = {name: thaw(freeze(getattr(self, name))) for name in self.__struct_fields__}
        if isinstance(self.timestamp, datetime):
            data["timestamp"] = rfc3339(self.timestamp)
        return {"event": type(self).__name__, **data}


class _Lifecycle(Event, frozen=True, kw_only=True):
    reason: str | None = None


class _Start(_Lifecycle, frozen=True, kw_only=True):
    config: Mapping[str, Any] = _NO_KEYS
    tools: Sequence[Any] = _NO_ITEMS


class _Session(_Start, frozen=True, kw_only=True):
    user: str | None = None
    machine: str | None = None
    branch: str | None = None


class _Turn(Event, frozen=True, kw_only=True):
    prompt: str | None = None
    origin: Origin = "user"


class _Iteration(Event, frozen=True, kw_only=True):
    iteration: _Count | None = None
    messages: Sequence[Any] = _NO_ITEMS


class _ModelCall(Event, frozen=True, kw_only=True):
    model: str
    provider: str | None = None
    call_id: str | None = None
    messages: Sequence[Any] = _NO_ITEMS


class _Tool(Event, frozen=True, kw_only=True):
    tool_name: str
    tool_kind: str | None = None
    call_id: str | None = None
    arguments: Mapping[str, Any] = _NO_KEYS
    command: str | None = None
    paths: Sequence[str] = _NO_ITEMS


class _SubAgent(Event, frozen=True, kw_only=True):
    name: str
    parent_agent_id: str | None = None
    prompt: str | None = None


class _Compaction(Event, frozen=True, kw_only=True):
    trigger: str | None = None
    tokens_before: _Count | None = None
    tokens_after: _Count | None = None


class _Extension(Event, frozen=True, kw_only=True):
    name: str
    scope: str | None = None
    path: str | None = None


class _Permission(Event, frozen=True, kw_only=True):
    asks: Asks = "permission"
    decision: str | None = None
    reason: str | None = None
    tool_name: str | None = None
    call_id: str | None = None
    arguments: Mapping[str, Any] = _NO_KEYS
    command: str | None = None
    paths: Sequence[str] = _NO_ITEMS


class _Checkpoint(Event, frozen=True, kw_only=True):
    quality_score: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    metadata: Mapping[str, Any] = _NO_KEYS


class _Reflection(Event, frozen=True, kw_only=True):
    content: str | None = None
    tags: Sequence[str] = _NO_ITEMS


class AppStartup(_Start, frozen=True, kw_only=True):
    """The host started."""


class AppShutdown(_Lifecycle, frozen=True, kw_only=True):
    """The host is ending."""


class AppCrash(_Lifecycle, frozen=True, kw_only=True):
    """The host ended with an exception, or without a word."""

    error: str | None = None
    error_type: str | None = None
    traceback: str | None = None
    iteration: _Count | None = None


class SessionStart(_Session, frozen=True, kw_only=True):
    """A session began."""


class SessionRestore(_Session, frozen=True, kw_only=True):
    """An earlier session was resumed or forked."""


class SessionRollback(_Lifecycle, frozen=True, kw_only=True):
    """A session was wound back to an earlier point."""


class BeforeSessionEnd(_Lifecycle, frozen=True, kw_only=True):
    """A session is about to end."""


class SessionEnd(_Lifecycle, frozen=True, kw_only=True):
    """A session ended."""


class BeforeConversationTurn(_Turn, frozen=True, kw_only=True):
    """A prompt was submitted, or the agent gave itself a turn."""


class AfterConversationTurn(_Turn, frozen=True, kw_only=True):
    """The answer to a prompt is complete."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None
    response: Any = None
    iterations: _Count | None = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cost_usd: _Amount | None = None
    partial: bool = False
    background_tasks: _Count | None = None


class BeforeIteration(_Iteration, frozen=True, kw_only=True):
    """One model step, with its tools, is about to run."""


class AfterIteration(_Iteration, frozen=True, kw_only=True):
    """One model step and its tools finished."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None
    tool_calls: Sequence[Any] = _NO_ITEMS
    response: Any = None


class AgentError(Event, frozen=True, kw_only=True):
    """The agent's run failed."""

    error: str | None = None
    error_type: str | None = None
    traceback: str | None = None
    iteration: _Count | None = None


class BeforeModelCall(_ModelCall, frozen=True, kw_only=True):
    """A request is about to go to a model."""


class AfterModelCall(_ModelCall, frozen=True, kw_only=True):
    """A model request finished. `input_tokens` includes the cached ones."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None
    response: Any = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cache_read_tokens: _Count | None = None
    cache_write_tokens: _Count | None = None
    cache_write_1h_tokens: _Count | None = None
    web_searches: _Count | None = None
    tier: str | None = None
    region: str | None = None
    host_cost_usd: _Amount | None = None
    cost_usd: _Amount | None = None
    partial: bool = False
    context_window: _Count | None = None
    plan_percent: _Amount | None = None


class ModelSwitch(Event, frozen=True, kw_only=True):
    """The agent moved to another model."""

    model: str
    previous_model: str | None = None


class BeforeToolExecution(_Tool, frozen=True, kw_only=True):
    """A tool is about to run."""


class AfterToolExecution(_Tool, frozen=True, kw_only=True):
    """A tool call finished, however it went."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None
    result: Any = None
    output: str | None = None
    exit_code: _Count | None = None


class ToolError(_Tool, frozen=True, kw_only=True):
    """A tool call failed. Its `AfterToolExecution` is sent too."""

    error: str | None = None
    error_type: str | None = None
    traceback: str | None = None
    iteration: _Count | None = None
    output: str | None = None
    exit_code: _Count | None = None


class AfterFileEdit(Event, frozen=True, kw_only=True):
    """The agent created, changed or deleted a file."""

    path: str
    tool_name: str | None = None
    call_id: str | None = None
    diff: str | None = None


class BeforeSubAgentExecution(_SubAgent, frozen=True, kw_only=True):
    """A sub-agent is starting. `agent_id` is the sub-agent's."""


class AfterSubAgentExecution(_SubAgent, frozen=True, kw_only=True):
    """A sub-agent finished."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None
    response: Any = None


class BeforeCompaction(_Compaction, frozen=True, kw_only=True):
    """The conversation is about to be compacted."""


class AfterCompaction(_Compaction, frozen=True, kw_only=True):
    """A compaction finished."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None


class BeforeSkillLoad(_Extension, frozen=True, kw_only=True):
    """A skill is about to start observing."""


class AfterSkillLoad(_Extension, frozen=True, kw_only=True):
    """A skill is observing."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None


class BeforeSkillUnload(_Extension, frozen=True, kw_only=True):
    """A skill is about to stop observing."""


class AfterSkillUnload(_Extension, frozen=True, kw_only=True):
    """A skill stopped observing."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None


class SkillInvoked(_Extension, frozen=True, kw_only=True):
    """The agent used a skill."""


class BeforePluginConnect(_Extension, frozen=True, kw_only=True):
    """A plugin is about to be connected."""


class AfterPluginConnect(_Extension, frozen=True, kw_only=True):
    """A plugin and its skills are connected."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None


class BeforePluginDisconnect(_Extension, frozen=True, kw_only=True):
    """A plugin is about to be disconnected."""


class AfterPluginDisconnect(_Extension, frozen=True, kw_only=True):
    """A plugin and its skills are disconnected."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None


class TrustVerification(Event, frozen=True, kw_only=True):
    """It was decided whether a project's skill or plugin may run."""

    decision: str | None = None
    reason: str | None = None
    name: str | None = None
    scope: str | None = None
    path: str | None = None


class PermissionRequested(_Permission, frozen=True, kw_only=True):
    """The host waits for the user: for permission to use a tool, or for an answer."""


class PermissionResolved(_Permission, frozen=True, kw_only=True):
    """An operation was allowed or denied, or a question was answered or dismissed."""


class BeforeCheckpoint(_Checkpoint, frozen=True, kw_only=True):
    """The work is about to be checkpointed."""


class AfterCheckpoint(_Checkpoint, frozen=True, kw_only=True):
    """A checkpoint was made."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None


class BeforeReflectionStore(_Reflection, frozen=True, kw_only=True):
    """A reflection is about to be stored."""


class AfterReflectionStore(_Reflection, frozen=True, kw_only=True):
    """A reflection was stored."""

    status: Status = "ok"
    error: str | None = None
    duration_ms: _Time | None = None
