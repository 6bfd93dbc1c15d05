"""The events around an operation: a tool call from start to end, and what follows a denial."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self

from observers import events
from observers.errors import Denied, describe, error_fields
from observers.events import Event
from observers.events.taxonomy import COMPLETION

if TYPE_CHECKING:
    from observers.hooks.manager import Decision


class Checker(Protocol):
    """What an operation needs of a runtime."""

    def emit(self, event: Event) -> None: ...
    def check(self, event: Event) -> "Decision": ...
    async def acheck(self, event: Event) -> "Decision": ...


def following(start: Event, kind: type[Event], **fields: Any) -> Event:
    """Return a new event of `kind` that carries on from `start`, with the fields they share."""
    shared = set(start.__struct_fields__) & set(kind.__struct_fields__) - {"event_id", "timestamp"}
    return kind(**{**{name: getattr(start, name) for name in shared}, **fields})


def aftermath(decision: "Decision") -> Iterator[Event]:
    """Yield the checked event and, if it was denied, the denial and the completion."""
    event = decision.event
    yield event
    if not decision.allowed:
        yield following(event, events.PermissionResolved, decision="denied", reason=decision.reason)
        if after := COMPLETION.get(type(event)):
            yield following(event, after, status="denied", error=decision.reason, duration_ms=0.0)


class ToolCall:
    """One call of a tool, as a context manager. Set `result` before the block ends.

    `arguments` are the call's, after any host hook has modified them.
    """

    def __init__(self, runtime: Checker, fields: dict[str, Any]) -> None:
        self._runtime = runtime
        self._start: Event = events.BeforeToolExecution(
            **{"call_id": f"call-{os.urandom(8).hex()}", **fields}
        )
        self._began = 0.0
        self.arguments: Any = fields["arguments"]
        self.result: Any = None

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
        self.arguments = getattr(self._start, "arguments", self.arguments)
        self._began = time.perf_counter()
        return self

    @contextmanager
    def _completing(self, error: BaseException | None) -> Iterator[list[Event]]:
        """Yield the call's last events. If a hook is interrupted, the rest are still emitted."""
        failed = isinstance(error, Exception)
        after = following(
            self._start,
            events.AfterToolExecution,
            status="ok" if error is None else "error" if failed else "interrupted",
            error=None if error is None else describe(error),
            duration_ms=(time.perf_counter() - self._began) * 1000,
            result=self.result,
        )
        unsent = [after]
        if error is not None and failed:
            unsent.append(following(self._start, events.ToolError, **error_fields(error)))
        try:
            yield unsent
        finally:
            for event in unsent:
                self._runtime.emit(event)
