"""The one queue that the host's thread touches, and the thread that fans it out."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from observers.dispatch.lane import LINGER, MAX_BYTES, MAX_ITEMS, start_thread
from observers.dispatch.observer import QUEUE_FULL, FunctionObserver, Observer
from observers.errors import format_traceback
from observers.events import Event
from observers.events.codec import PAYLOAD_FIELDS, decode
from observers.util import forks, log

if TYPE_CHECKING:
    from observers.dispatch.recorder import Recorder

# A full queue of snapshots this small is within `MAX_BYTES`, so only larger ones are weighed.
SMALL = MAX_BYTES // MAX_ITEMS
# Starting a thread costs the host as much as a hundred events, so this one outstays a pause.
IDLE_SECONDS = 60.0
# Taking from the front of a list moves all the rest, so many are taken at once.
_TAKE = 256


class Route:
    """Who was listening when an event was emitted. They, and only they, will get it."""

    __slots__ = ("functions", "inline", "journalled", "kind", "payload", "queued")

    def __init__(
        self,
        kind: type[Event],
        queued: tuple[Observer, ...],
        inline: tuple[FunctionObserver, ...] = (),
        *,
        journalled: bool = True,
    ) -> None:
        self.kind = kind
        self.payload = PAYLOAD_FIELDS[kind]
        self.queued = queued
        self.inline = inline
        self.functions = tuple(observer.function for observer in inline)
        self.journalled = journalled

    def owner(self, function: object) -> FunctionObserver:
        return self.inline[self.functions.index(function)]


#: A route and a snapshot, or `None` and a function to call in its turn.
_Item = tuple[Route | None, Any]


class Intake:
    """Takes snapshots at a cost that does not depend on who is listening."""

    def __init__(self, report_drops: Callable[[], None]) -> None:
        self.recorder: Recorder | None = None
        self._report_drops = report_drops
        self._closed = False
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        # A list, as Python adds to nothing else so cheaply. Add, and then `wake` unless `awake`.
        self.queue: list[_Item] = []
        #: Whether the thread is sure to look at the queue again.
        self.awake = False
        self._taken: deque[_Item] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        # Re-entrant, because a signal handler may emit.
        self._lock = threading.RLock()
        self._running = False
        self._bytes = 0
        self._overflow: Counter[Route] = Counter()
        #: How many events have been fanned out.
        self.handled = 0

    def then(self, function: Callable[[], object]) -> None:
        """Call `function` once every event emitted so far has reached its observers' lanes."""
        self.queue.append((None, function))
        self.wake()

    def wait(self, deadline: float) -> bool:
        """Wait until every event emitted so far is in its observers' lanes."""
        reached = threading.Event()
        self.then(reached.set)
        if not self._running:  # No thread can start at exit, in Python 3.12.
            while time.monotonic() < deadline and self._step():
                pass
        return reached.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))

    def close(self, reason: str) -> None:
        """Count all that is still queued as dropped, and let the thread end."""
        self._closed = True
        lost: Counter[Route] = Counter()
        for route, payload in iter(self._take, None):
            if route is None:
                payload()
            else:
                lost[route] += 1
        _drop(lost, reason)
        self._bell.put(None)

    def count_overflow(self) -> None:
        """Charge the events that found the queue full to the observers that missed them."""
        with self._lock:
            overflow, self._overflow = self._overflow, Counter()
        _drop(overflow, QUEUE_FULL)

    def admit(self, route: Route, snapshot: bytes) -> None:
        """Queue a snapshot of any size, or count it as dropped."""
        with self._lock:
            if len(self.queue) >= MAX_ITEMS or self._bytes >= MAX_BYTES:
                self._overflow[route] += 1
                return
            self._bytes += len(snapshot) if len(snapshot) > SMALL else 0
            self.queue.append((route, snapshot))
        if not self.awake:
            self.wake()

    def wake(self) -> None:
        """Have the thread look at the queue, and start one if there is none."""
        self.awake = True
        self._bell.put(None)
        if not self._running:
            with self._lock:
                if not self._running:
                    self._running = True
                    if not start_thread(self._run, "dispatcher"):
                        self._running = self.awake = False

    def _run(self) -> None:
        report_at = time.monotonic() + LINGER
        while True:
            busy = self._step() or self._sleep(LINGER)
            if not busy or time.monotonic() > report_at:
                self._report_drops()
                report_at = time.monotonic() + LINGER
            if not (busy or self._sleep(IDLE_SECONDS)):
                with self._lock:
                    self._running = self.awake = False
                    if not self.queue:
                        return
                    self._running = True

    def _sleep(self, seconds: float) -> bool:
        """Wait for work, unless we are closed, and say whether there may be some."""
        self._bell = SimpleQueue()  # Forgets the rings for work that is done.
        # `emit` adds and then reads the flag, so clear it and then look.
        self.awake = False
        if not (self.queue or self._closed):
            with suppress(Empty):
                self._bell.get(timeout=seconds)
        return bool(self.queue) or self.awake

    def _take(self) -> _Item | None:
        with self._lock:
            if not self._taken:
                self._taken += self.queue[:_TAKE]
                del self.queue[: len(self._taken)]
            return self._taken.popleft() if self._taken else None

    def _step(self) -> bool:
        if (item := self._take()) is None:
            return False
        route, payload = item
        if route is None:
            payload()
            return True
        if len(payload) > SMALL:
            with self._lock:
                self._bytes -= len(payload)
        try:
            self._fan_out(route, payload)
        except Exception as error:
            _drop(Counter([route]), "the event could not be read")
            log.warn(f"Internal error in the dispatcher:\n{format_traceback(error)}")
        self.handled += 1
        return True

    def _fan_out(self, route: Route, snapshot: bytes) -> None:
        """Give an event to the journal first, so that it stands before the records it causes."""
        event = shared = decode(route.kind, snapshot)
        size = len(snapshot)
        observers = [observer for observer in route.queued if observer.wants(event)]
        if self.recorder is not None and any(observer.redacted for observer in observers):
            shared = self.recorder.share(event)
            skills = tuple(o.label for o in observers if o.scope != "host" and not o.aborted)
            if skills and route.journalled:
                self.recorder.seen(shared, skills, size)
        for observer in observers:
            observer(shared if observer.redacted else event, size)


def _drop(lost: Counter[Route], reason: str) -> None:
    for route, number in lost.items():
        for observer in route.queued:
            observer.drop(number, reason)
