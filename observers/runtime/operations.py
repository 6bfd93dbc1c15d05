"""An operation as a context manager, which emits its start and its end."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self, get_args

from observers import events
from observers.errors import Denied, error_fields
from observers.events import Event, build
from observers.events.types import Status
from observers.util.values import as_text

if TYPE_CHECKING:
    from observers.hooks.manager import Decision


class Checker(Protocol):
    """What an operation needs of a runtime."""

    def emit(self, event: Event) -> None: ...
    def check(self, event: Event) -> "Decision": ...
    async def acheck(self, event: Event) -> "Decision": ...


class ToolCall:
    """One call of a tool, as a context manager. Set `result` before the block ends.

    `arguments` are the call's, after any host hook has modified them. For a failure that is not
    raised, set `error` to a message or an exception, or set `status`.
    """

    def __init__(self, runtime: Checker, fields: dict[str, Any]) -> None:
        self._runtime = runtime
        self._start: Event = events.BeforeToolExecution(
            **{"call_id": f"call-{os.urandom(8).hex()}", **fields}
        )
        self._began = 0.0
        self.arguments: Any = fields["arguments"]
        self.result: Any = None
        self.error: str | BaseException | None = None
        self._status: Status | None = None

    @property
    def status(self) -> Status:
        """How the call went: what was set or, failing that, what follows from `error`."""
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
        self.arguments = getattr(self._start, "arguments", self.arguments)
        self._began = time.perf_counter()
        return self

    @contextmanager
    def _completing(self, error: BaseException | None) -> Iterator[list[Event]]:
        """Yield the call's last events. If a hook is interrupted, the rest are still emitted."""
        status, cause = self.status, self.error if error is None else error
        if error is not None and self._status in (None, "ok"):
            status = "error" if isinstance(error, Exception) else "interrupted"
        fields = {}
        if isinstance(cause, BaseException):
            fields = error_fields(cause)
        elif cause is not None:
            fields = {"error": as_text(cause)}
        took = (time.perf_counter() - self._began) * 1000
        unsent = build.completion(
            self._start, status, duration_ms=took, result=self.result, **fields
        )
        try:
            yield unsent
        finally:
            for event in unsent:
                self._runtime.emit(event)
