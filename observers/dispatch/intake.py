"""The lane that the host's thread feeds, and whose thread fans events out to the others."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from observers.dispatch.lane import LINGER, Lane
from observers.dispatch.observer import QUEUE_FULL, FunctionObserver, Observer, Receiver
from observers.errors import format_traceback
from observers.events import AfterConversationTurn, AfterModelCall, Event
from observers.events.codec import MAX_EVENT_BYTES, PAYLOAD_FIELDS, cut_to_limit, decode_uncut
from observers.util import log

if TYPE_CHECKING:
    from observers.dispatch.recorder import Recorder
    from observers.prices import Meter

# Starting a thread costs the host as much as a hundred events, so this one idles for long.
IDLE_SECONDS = 60.0


class Route:
    """The observers that were connected when an event was emitted. Only they will get it."""

    __slots__ = (
        "functions",
        "inline",
        "journalled",
        "kind",
        "payload",
        "queued",
        "sender",
        "to_intake",
    )

    def __init__(
        self,
        kind: type[Event],
        queued: tuple[Observer, ...],
        inline: tuple[FunctionObserver, ...] = (),
        *,
        journalled: bool = True,
        sender: object = None,
        metered: bool = False,
    ) -> None:
        self.kind = kind
        self.payload = PAYLOAD_FIELDS[kind]
        self.queued = queued
        #: A model call that nobody observes may still count towards the cost of its turn.
        self.to_intake = bool(queued) or metered
        self.inline = inline
        self.functions = tuple(observer.call_for(sender) for observer in inline)
        self.journalled = journalled
        self.sender = sender

    def owner(self, function: object) -> FunctionObserver:
        return self.inline[self.functions.index(function)]


#: A route and a snapshot, or `None` and a function from `call_in_order`.
_Item = tuple[Route | None, Any]


class Intake(Lane[_Item]):
    """One queue for all snapshots, so that `emit` costs the same for any number of observers."""

    def __init__(self, report_drops: Callable[[], None]) -> None:
        super().__init__("intake")
        self.recorder: Recorder | None = None
        self._report_drops = report_drops

    @cached_property
    def meter(self) -> "Meter":
        """Prices model calls and turns here, so that the host's thread does not."""
        from observers.prices import Meter

        return Meter({})

    def _reset(self) -> None:
        super()._reset()
        self._current_batch: deque[_Item] = deque()
        self._overflow: Counter[tuple[Observer, ...]] = Counter()
        self._worked_at = self._reported_at = time.monotonic()
        #: How many events have been fanned out.
        self.handled = 0

    def admit(self, route: Route, snapshot: bytes) -> None:
        """Queue a snapshot of any size, or count it as dropped."""
        if not self.put((route, snapshot), len(snapshot)):
            with self._mutex:
                self._overflow[route.queued] += 1

    def call_in_order(self, function: Callable[[], object]) -> None:
        """Call `function` once every event emitted so far has reached its observers' lanes."""
        if not self.put((None, function), 0, force=True):
            function()

    def abort(self, reason: str) -> None:
        """Count all that is still queued as dropped, and let the thread end."""
        self.close()
        for route, payload in [*self.take_all(), *self._unhandled()]:
            if route is None:
                payload()
            else:
                _drop(route.queued, 1, reason)

    def count_overflow(self) -> None:
        """Charge the events that found the queue full to the observers that missed them."""
        with self._mutex:
            overflow, self._overflow = self._overflow, Counter()
        for observers, number in overflow.items():
            _drop(observers, number, QUEUE_FULL)

    def consume(self, batch: list[_Item]) -> None:
        self._current_batch += batch
        for route, payload in self._unhandled():
            if route is None:
                payload()
                continue
            try:
                self._fan_out(route, payload)
            except Exception as error:
                _drop(route.queued, 1, "the event could not be read")
                log.warn(f"Internal error in the dispatcher:\n{format_traceback(error)}")
            self.handled += 1
        self._worked_at = time.monotonic()
        if self._worked_at > self._reported_at + LINGER:
            self._report()

    def on_idle(self) -> bool:
        self._report()
        return time.monotonic() < self._worked_at + IDLE_SECONDS

    def _report(self) -> None:
        self._reported_at = time.monotonic()
        self._report_drops()

    def _unhandled(self) -> Iterator[_Item]:
        """Pop what is left of the batch. No item is taken by both the thread and `abort`."""
        with suppress(IndexError):
            while True:
                yield self._current_batch.popleft()

    def _fan_out(self, route: Route, snapshot: bytes) -> None:
        """Queue an event for the journal first, so that it precedes the records that it causes."""
        whole = decode_uncut(route.kind, snapshot)
        if route.kind in (AfterModelCall, AfterConversationTurn):
            whole = self.meter.price(whole)
        size = len(snapshot)
        event = shared = cut_to_limit(whole) if size > MAX_EVENT_BYTES else whole
        observers = [observer for observer in route.queued if observer.wants(event)]
        if self.recorder is not None and any(observer.redacted for observer in observers):
            shared = self.recorder.share(whole)
            if size > MAX_EVENT_BYTES:  # Only now, so that `secrets` names what is cut out too.
                shared = cut_to_limit(shared)
            skills = tuple(o.label for o in observers if o.scope != "host" and not o.aborted)
            if skills and route.journalled:
                self.recorder.seen(shared, skills, size)
        for observer in observers:
            if isinstance(observer, Receiver):
                observer.call_later(observer.call_for(route.sender), event, size)
            else:
                observer(shared if observer.redacted else event, size)


def _drop(observers: tuple[Observer, ...], number: int, reason: str) -> None:
    for observer in observers:
        observer.drop(number, reason)
