"""The one queue that the host's thread touches, and the thread that fans it out."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from observers import forks, log
from observers.dispatch.lane import LINGER, MAX_BYTES, MAX_ITEMS, start_thread
from observers.dispatch.observer import QUEUE_FULL, FunctionObserver, Observer
from observers.errors import format_traceback
from observers.events import Event
from observers.events.codec import PAYLOAD_FIELDS, decode

if TYPE_CHECKING:
    from observers.dispatch.recorder import Recorder

# A full queue of snapshots this small is within `MAX_BYTES`, so only larger ones are weighed.
SMALL = MAX_BYTES // MAX_ITEMS
# Starting a thread costs the host as much as a hundred events, so this one outstays a pause.
IDLE_SECONDS = 60.0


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


class Intake:
    """Takes snapshots at a cost that does not depend on who is listening."""

    def __init__(self, report_drops: Callable[[], None]) -> None:
        self.recorder: Recorder | None = None
        self._report_drops = report_drops
        self._closed = False
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        # Each item is a route and a snapshot, or `None` and a function to call in its turn.
        self.queue: SimpleQueue[tuple[Route | None, Any]] = SimpleQueue()
        # Re-entrant, because a signal handler may emit.
        self._lock = threading.RLock()
        self.running = False
        self._bytes = 0
        self._overflow: Counter[Route] = Counter()
        #: How many events have been fanned out.
        self.handled = 0

    def then(self, function: Callable[[], object]) -> None:
        """Call `function` once every event emitted so far has reached its observers' lanes."""
        self.queue.put((None, function))
        self.start()

    def wait(self, deadline: float) -> bool:
        """Wait until every event emitted so far is in its observers' lanes."""
        reached = threading.Event()
        self.then(reached.set)
        if not self.running:  # No thread can start at exit, in Python 3.12.
            while time.monotonic() < deadline and self._step(0):
                pass
        return reached.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))

    def close(self, reason: str) -> None:
        """Count all that is still queued as dropped, and let the thread end."""
        self._closed = True
        lost: Counter[Route] = Counter()
        try:
            while True:
                route, payload = self.queue.get_nowait()
                if route is None:
                    payload()
                else:
                    lost[route] += 1
        except Empty:
            _drop(lost, reason)
        self.queue.put((None, int))  # Wakes the thread, if there is one.

    def count_overflow(self) -> None:
        """Charge the events that found the queue full to the observers that missed them."""
        with self._lock:
            overflow, self._overflow = self._overflow, Counter()
        _drop(overflow, QUEUE_FULL)

    def admit(self, route: Route, snapshot: bytes) -> None:
        """Queue a snapshot of any size, or count it as dropped."""
        with self._lock:
            if self.queue.qsize() >= MAX_ITEMS or self._bytes >= MAX_BYTES:
                self._overflow[route] += 1
                return
            self._bytes += len(snapshot) if len(snapshot) > SMALL else 0
            self.queue.put((route, snapshot))
        self.start()

    def start(self) -> None:
        """See that the thread runs. Call it after a put, unless `running` is true then."""
        with self._lock:
            if not self.running:
                self.running = True
                self.running = start_thread(self._run, "dispatcher")

    def _run(self) -> None:
        report_at = time.monotonic() + LINGER
        while True:
            busy = self._step(LINGER)
            if not busy or time.monotonic() > report_at:
                self._report_drops()
                report_at = time.monotonic() + LINGER
            if not (busy or (not self._closed and self._step(IDLE_SECONDS))):
                with self._lock:
                    # `emit` puts and then reads the flag, so clear it and then look.
                    self.running = False
                    if self.queue.empty():
                        return
                    self.running = True

    def _step(self, patience: float) -> bool:
        try:
            route, payload = self.queue.get(timeout=patience)
        except Empty:
            return False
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
