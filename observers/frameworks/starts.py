"""Starts and their completions: each start is put to the hooks, and completes exactly once."""

import time
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from observers.errors import error_fields
from observers.events import BeforeToolExecution, Event, build
from observers.frameworks.shapes import CallResult
from observers.frameworks.steps import Abandoned, Refused, Steps
from observers.util import log

_once = log.Once()


class Starts:
    """What one agent has begun and not yet finished.

    It takes no lock. Whoever pops a start completes it, and that is atomic.
    """

    def __init__(self, output: Callable[[Event], None]) -> None:
        self._output = output
        #: Set when nobody is left to complete a start. Hooks can still deny one, unseen.
        self.sealed = False
        self._open: dict[Hashable, tuple[Event, float]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._open

    def of(self, *kinds: type[Event]) -> dict[Hashable, Any]:
        """Return the open starts of these kinds by key, oldest first."""
        return {key: start for key, (start, _) in self._open.copy().items() if type(start) in kinds}

    def emit(self, event: Event) -> Steps:
        """Emit an event that cannot be denied, and then run its hooks."""
        self._output(event)
        yield event

    def open(self, key: Hashable, start: Event) -> Steps:
        """Run the hooks of `start` and emit it. If they deny it, complete it and raise."""
        decision = yield start
        if decision is None:
            raise Abandoned
        if decision.event is not start:
            # Observers must see what really ran, and no framework lets a callback change that.
            name = type(start).__name__
            _once.warn(f"a host hook modified {name}, but an adapter can only deny or delay it")
        if decision.results:  # The wait for a rate limit is no part of the call.
            start = replace(start, timestamp=datetime.now(UTC))
        if not self.sealed:
            self._open[key] = start, time.perf_counter()
            self._output(start)
        if decision.reason is not None:
            yield from self.emit(build.resolution(start, "denied", decision.reason))
            yield from self.close(key, CallResult("denied", decision.reason))
            raise Refused(decision.reason)

    def close(self, key: Hashable, outcome: CallResult, **fields: Any) -> Steps:
        """Complete the start under `key`, if it is still open."""
        if opened := self._open.pop(key, None):
            start, began = opened
            # What we lost sight of may have ended long before we noticed.
            known = outcome.status != "unknown"
            milliseconds = (time.perf_counter() - began) * 1000 if known else None
            yield from self.complete(start, outcome, **{"duration_ms": milliseconds} | fields)

    def complete(self, start: Event, outcome: CallResult, **fields: Any) -> Steps:
        """Emit the completion of `start` with those `fields` that it has, and any `ToolError`."""
        fields |= {"error": outcome.error, "inferred": outcome.inferred or start.inferred}
        if outcome.status == "error" and type(start) is BeforeToolExecution:
            fields |= failure(outcome)
        for event in build.completion(start, outcome.status, **fields):
            yield from self.emit(event)


def failure(outcome: CallResult) -> dict[str, Any]:
    """Return the fields with which the error events describe `outcome`."""
    return error_fields(outcome.exception) if outcome.exception else {"error": outcome.error}
