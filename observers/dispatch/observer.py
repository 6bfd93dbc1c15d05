"""The base class of all observers, and the observers that wrap a host's function."""

import inspect
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

from observers.dispatch.lane import Lane
from observers.dispatch.loop import Loop
from observers.errors import error_fields
from observers.events import Event
from observers.util import log
from observers.util.text import count

if TYPE_CHECKING:
    from observers.dispatch.recorder import Recorder

QUEUE_FULL = "the queue was full"
#: The observer whose function is running, on its thread and in the tasks that it awaits.
CALLER: ContextVar["Observer | None"] = ContextVar("observer", default=None)


class Observer(Lane[Event]):
    """A receiver on signals. Each event it is given is handled, failed or counted as dropped."""

    #: Whether secrets are redacted from its events.
    redacted = True

    def __init__(self, name: str, scope: str, recorder: "Recorder | None") -> None:
        super().__init__(name)
        self.scope = scope
        self.label = f"{scope}:{name}"
        self.recorder = recorder
        #: When the call in progress began, on the monotonic clock.
        self.busy_since: float | None = None
        #: Why it was stopped, if it was.
        self.aborted: str | None = None
        self.flushing = False
        self._warning_counts: Counter[str] = Counter()

    def __call__(self, event: Event, size: int) -> None:
        if not self.put(event, size):
            self.drop(1, self.aborted or QUEUE_FULL)

    def _reset(self) -> None:
        super()._reset()
        self._drops: Counter[str] = Counter()
        self._counting = threading.Lock()

    @property
    def has_timers(self) -> bool:
        """Whether a call of `skill.later` is still to be made."""
        return False

    def wants(self, event: Event) -> bool:
        return True

    def abort(self, reason: str) -> None:
        """Stop now, and count what was still queued as dropped."""
        self.aborted = self.aborted or reason
        self.close()
        self.drop(self.discard(), reason)

    def drop(self, number: int, reason: str) -> None:
        with self._counting:
            self._drops[reason] += number

    def report_drops(self) -> None:
        """Log and record the drops counted since the last call."""
        with self._counting:
            drops, self._drops = +self._drops, Counter()
        for reason, number in drops.items():
            self.record("dropped", {"events": number, "reason": reason}, None)
            self._warn(reason, f"missed {count(number, 'event')}: {reason}.")

    def fail(self, event: Event | None, data: dict[str, Any]) -> None:
        """Log and record a swallowed failure."""
        from observers.redact import redact_text

        name = type(event).__name__ if event else None
        self.record("failure", {"event": name, **data}, event)
        detail = redact_text(str(data.get("traceback") or data.get("error"))[-10_000:].rstrip())
        where = f" on {name}" if name else ""
        self._warn(str(data.get("error_type"))[:50], f"failed{where}: {detail}")

    def record(self, kind: str, data: dict[str, Any], event: Event | None) -> None:
        if self.recorder is not None:
            self.recorder.record(self.scope, self.name, kind, data, event)

    def _warn(self, topic: str, message: str) -> None:
        """Log the first few of a kind, then the 10th, the 100th, ... The journal has them all."""
        topic = topic if len(self._warning_counts) < 20 else ""
        self._warning_counts[topic] += 1
        times = self._warning_counts[topic]
        if times <= 3 or str(times).rstrip("0") == "1":
            repeats = f" ({times:,} times)" if times > 3 else ""
            log.warn(f"Observer {self.label} {message}{repeats}")


class FunctionObserver(Observer):
    """A function in this process. Whatever it raises is swallowed and recorded."""

    batch_size = 64

    def __init__(
        self,
        function: Callable[..., object],
        recorder: "Recorder | None",
        *,
        name: str | None = None,
        redacted: bool = False,
    ) -> None:
        own_name = getattr(function, "__qualname__", None) or type(function).__qualname__
        super().__init__(name or str(own_name), "host", recorder)
        self.function = function
        self.redacted = redacted
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

    def _reset(self) -> None:
        super()._reset()
        self._loop = Loop()
        self._current_batch: list[Event] = []
        self._calls: deque[Callable[[Event], object]] = deque()

    def call_for(self, sender: object) -> Callable[[Event], object]:
        """Return what to call with an event that `sender` sent."""
        return self.function

    def call_later(self, function: Callable[[Event], object], event: Event, size: int) -> None:
        """Queue `event` for `function` instead. Never mix this with `put` on one lane."""
        with self._mutex:
            if self.put(event, size):
                self._calls.append(function)
            else:
                self.drop(1, self.aborted or QUEUE_FULL)

    def finish_later(self, event: Event, awaitable: object) -> None:
        """Await, on this lane, what the function returned when it was called inline."""
        self.call_later(lambda _: awaitable, event, 0)

    def consume(self, batch: list[Event]) -> None:
        outside = CALLER.set(self)
        self._current_batch = batch[::-1]
        while True:
            try:
                event = self._current_batch.pop()
            except IndexError:
                break
            self.busy_since = time.monotonic()
            try:
                function = self._calls.popleft() if self._calls else self.function
                result = function(event)
                if result is not None:
                    self._loop.finish(result)
            except BaseException as error:
                self.fail(event, error_fields(error))
        self.busy_since = None
        CALLER.reset(outside)

    def abort(self, reason: str) -> None:
        super().abort(reason)
        unseen, self._current_batch = self._current_batch, []
        self.drop(len(unseen), reason)
        self._loop.stop()


class Receiver(FunctionObserver):
    """A function connected to a signal. It takes `(sender, event=)`, or else only the event."""

    def call_for(self, sender: object) -> Callable[[Event], object]:
        if self._takes_sender:
            return lambda event: self.function(sender, event=event)
        return self.function

    @cached_property
    def _takes_sender(self) -> bool:
        try:
            inspect.signature(self.function).bind(None, event=None)
        except (TypeError, ValueError):
            return False
        return True
