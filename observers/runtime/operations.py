"""Sessions, turns and calls as context managers, which emit their start and their end.

Events that are emitted inside a session's or a turn's block inherit its ids.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, get_args

from msgspec.structs import replace

from observers import events
from observers.errors import Denied, error_fields
from observers.events import AfterModelCall, Event, build
from observers.events.types import Status
from observers.util.values import as_text

if TYPE_CHECKING:
    from observers.hooks.manager import Decision

_INHERITED = ("session_id", "host", "project", "turn_id", "agent_id")


class Block(NamedTuple):
    """An open `with` block of a session or a turn."""

    runtime: object
    start: Event
    #: For a turn, the input and output tokens of each of its model calls so far.
    usage: list[tuple[int, int]] | None


#: The innermost comes first.
_OPEN: ContextVar[tuple[Block, ...]] = ContextVar("observers_blocks", default=())


def enter(block: Block) -> None:
    _OPEN.set((block, *_OPEN.get()))


def leave(start: Event) -> None:
    """End the block that began with `start`. In a generator, it need not be the innermost."""
    _OPEN.set(tuple(block for block in _OPEN.get() if block.start is not start))


def block_of(runtime: object, event: Event) -> Block | None:
    """Return the block that an event belongs to. One that names another session has none."""
    for block in _OPEN.get() if isinstance(event, Event) else ():
        if block.runtime is runtime and event.session_id in (None, block.start.session_id):
            return block
    return None


def inherit(event: Event, block: Block | None) -> Event:
    """Return the event with any ids that it lacks taken from the block."""
    if block is None:
        return event
    lacking = (name for name in _INHERITED if getattr(event, name) is None)
    return replace(event, **{name: getattr(block.start, name) for name in lacking})


class NestedEmit:
    """An `emit` that gives events their block's ids, and counts a turn's tokens."""

    def __init__(self, runtime: object, emit: Callable[[Event], None]) -> None:
        self._runtime, self._emit = runtime, emit

    def __call__(self, event: Event) -> None:
        block = block_of(self._runtime, event)
        event = inherit(event, block)
        if block and block.usage is not None and type(event) is AfterModelCall:
            given, output = _token_count(event.input_tokens), _token_count(event.output_tokens)
            if (given, output) != (None, None) and event.turn_id == block.start.turn_id:
                block.usage.append((given or 0, output or 0))
        self._emit(event)


def _token_count(tokens: object) -> int | None:
    return tokens if type(tokens) is int else None


class Checker(Protocol):
    """What an operation needs of a runtime."""

    def emit(self, event: Event) -> None: ...
    def check(self, event: Event) -> "Decision": ...
    async def acheck(self, event: Event) -> "Decision": ...


class _Operation:
    """Runs the host hooks on its events. Entering raises `Denied` if one refuses the start.

    For a failure that is not raised, set `error` to a message or an exception, or set `status`.
    """

    # With slots, a misspelt attribute is an error, and not a figure that is silently lost.
    __slots__ = ("_began", "_runtime", "_start", "_status", "error")

    def __init__(self, runtime: Checker, start: type[Event], fields: dict[str, Any]) -> None:
        self._runtime = runtime
        self._start: Any = start(**fields)
        self._began = 0.0
        self.error: str | BaseException | None = None
        self._status: Status | None = None

    @property
    def status(self) -> Status:
        """How it went: what was set or, failing that, what follows from `error`."""
        return self._status or ("ok" if self.error is None else "error")

    @status.setter
    def status(self, status: Status) -> None:
        if status not in get_args(Status):
            choices = ", ".join(get_args(Status))
            raise ValueError(f"{status!r} is not a status. Choose from: {choices}.")
        self._status = status

    def __enter__(self) -> Self:
        return self._begin(self._runtime.check(self._start))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._completing(error) as unsent:
            while unsent:
                self._runtime.check(unsent[0])
                del unsent[0]

    async def __aenter__(self) -> Self:
        return self._begin(await self._runtime.acheck(self._start))

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._completing(error) as unsent:
            while unsent:
                await self._runtime.acheck(unsent[0])
                del unsent[0]

    def _begin(self, decision: "Decision") -> Self:
        if not decision.allowed:
            raise Denied(decision.reason or "denied by a host hook")
        self._start = decision.event
        self._opened()
        self._began = time.perf_counter()
        return self

    @contextmanager
    def _completing(self, error: BaseException | None) -> Iterator[list[Event]]:
        """Yield the last events. If a hook is interrupted, the rest are still emitted."""
        status, cause = self.status, self.error if error is None else error
        if error is not None and self._status in (None, "ok"):
            status = "error" if isinstance(error, Exception) else "interrupted"
        fields = {}
        if isinstance(cause, BaseException):
            fields = error_fields(cause)
        elif cause is not None:
            fields = {"error": as_text(cause)}
        took = (time.perf_counter() - self._began) * 1000
        unsent = self._end_events(status, duration_ms=took, **fields)
        try:
            yield unsent
        finally:
            for event in unsent:
                self._runtime.emit(event)

    def _opened(self) -> None:
        """Read the start event again, since a host hook may have modified it."""
        raise NotImplementedError

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        raise NotImplementedError


class ToolCall(_Operation):
    """One call of a tool. Set `result` before the block ends.

    `arguments` are the call's, after any host hook has modified them.
    """

    def __init__(self, runtime: Checker, fields: dict[str, Any]) -> None:
        known = {"call_id": _new_id("call"), "tool_kind": _kind_of(str(fields["tool_name"]))}
        super().__init__(runtime, events.BeforeToolExecution, known | fields)
        self.arguments: Any = fields["arguments"]
        self.result: Any = None

    def _opened(self) -> None:
        self.arguments = self._start.arguments

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        return build.completion(self._start, status, result=self.result, **outcome)


class ModelCall(_Operation):
    """One request to a model. Set `response` and what it used before the block ends.

    `model` and `messages` are the request's, after any host hook has modified them.
    """

    __slots__ = (
        "cache_read_tokens",
        "cache_write_1h_tokens",
        "cache_write_tokens",
        "host_cost_usd",
        "input_tokens",
        "messages",
        "model",
        "output_tokens",
        "region",
        "response",
        "tier",
        "web_searches",
    )

    def __init__(self, runtime: Checker, fields: dict[str, Any]) -> None:
        super().__init__(runtime, events.BeforeModelCall, {"call_id": _new_id("call"), **fields})
        self._opened()
        self.response: Any = None
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cache_read_tokens: int | None = None
        self.cache_write_tokens: int | None = None
        self.cache_write_1h_tokens: int | None = None
        self.web_searches: int | None = None
        self.tier: str | None = None
        self.region: str | None = None
        self.host_cost_usd: float | None = None

    def _opened(self) -> None:
        self.model: str = self._start.model
        self.messages: Any = self._start.messages

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        usage = {name: getattr(self, name) for name in ModelCall.__slots__}
        return build.completion(self._start, status, **usage, **outcome)


class TurnBlock(_Operation):
    """One prompt and its answer. Set `response` before the block ends.

    `prompt` is as any host hook has modified it. The turn's tokens are those of its model calls.
    """

    __slots__ = ("_usage", "id", "prompt", "response")

    def __init__(self, runtime: Checker, fields: dict[str, Any]) -> None:
        self.id: str = fields.get("turn_id") or _new_id("turn")
        super().__init__(runtime, events.BeforeConversationTurn, fields | {"turn_id": self.id})
        self.prompt: Any = fields["prompt"]
        self.response: Any = None
        self._usage: list[tuple[int, int]] = []

    def _opened(self) -> None:
        self.prompt = self._start.prompt
        enter(Block(self._runtime, self._start, self._usage))

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        leave(self._start)
        if self._usage:
            totals = map(sum, zip(*self._usage, strict=True))
            outcome["input_tokens"], outcome["output_tokens"] = totals
        end = build.completion(self._start, status, response=self.response, **outcome)
        if status == "error":
            return [build.following(self._start, events.AgentError, **outcome), *end]
        return end


class SessionBlock(_Operation):
    """One conversation. It ends with the reason `exit`, or else its status."""

    __slots__ = ("id",)

    def __init__(
        self, runtime: Checker, session_id: str | None, fields: dict[str, Any], root: str | None
    ) -> None:
        from observers.util import identity

        self.id = session_id or _new_id("session")
        branch = identity.branch(root) if root else None
        known = {"user": identity.user(), "machine": identity.machine(), "branch": branch}
        super().__init__(runtime, events.SessionStart, known | fields | {"session_id": self.id})

    def _opened(self) -> None:
        enter(Block(self._runtime, self._start, None))

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        leave(self._start)
        reason = "exit" if status == "ok" else status
        kinds = (events.BeforeSessionEnd, events.SessionEnd)
        return [build.following(self._start, kind, reason=reason) for kind in kinds]


def _new_id(of: str) -> str:
    return f"{of}-{os.urandom(8).hex()}"


def _kind_of(tool_name: str) -> str | None:
    name = tool_name.lower()
    return _well_known_tools().get(name, "mcp" if name.startswith("mcp_") else None)


@cache
def _well_known_tools() -> dict[str, str]:
    from observers.hosts import HOSTS

    known = (host.tool_kinds for host in reversed(HOSTS.values()))
    return {name.lower(): kind for kinds in known for name, kind in kinds.items()}
