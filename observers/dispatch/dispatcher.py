"""Connecting observers, building each event's route, and waiting for delivery to finish."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from blinker import ANY

from observers import events
from observers.dispatch.emit import Emitter, InlineLocal
from observers.dispatch.intake import Intake, Route
from observers.dispatch.observer import CALLER, FunctionObserver, Observer
from observers.dispatch.signals import Signal
from observers.events import Event
from observers.events.codec import encode_anyhow
from observers.util import forks, log

if TYPE_CHECKING:
    from observers.dispatch.recorder import Recorder
    from observers.prices import Prices

# An observer may emit events of its own. A flush waits for this many generations of them.
_FLUSH_ROUNDS = 100
# We cannot kill a host's function, so closing does not wait long for one that is stuck.
STUCK_SECONDS = 2.0
_GRACE_SECONDS = 1.0
_CLOSED = "the runtime closed before they were delivered"


class Dispatcher(Emitter):
    """One signal for each event, and a route that is rebuilt whenever its receivers change."""

    def __init__(self, inline: bool) -> None:
        super().__init__(dict.fromkeys(events.ALL), Intake(self.report_drops), InlineLocal())
        self._signals = {
            kind: Signal(kind, self.observe, self.unobserve, self.send) for kind in events.ALL
        }
        self._inline = inline
        #: The connected observers, and the disconnected ones that may still have work.
        self._observers: tuple[Observer, ...] = ()
        #: For each disconnected observer, a flag that the intake sets once it has no more for it.
        self._disconnected: dict[Observer, threading.Event] = {}
        self._lost = 0
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._reporting = threading.RLock()

    @property
    def recorder(self) -> "Recorder | None":
        return self._intake.recorder

    @property
    def has_timers(self) -> bool:
        return any(observer.has_timers for observer in self._observers)

    def record_to(self, recorder: "Recorder") -> None:
        self._intake.recorder = recorder

    def price_with(self, prices: "Prices") -> None:
        self._intake.meter.prices = prices

    def signal(self, kind: type[Event]) -> Signal:
        return self._signals[kind]

    def observe(
        self,
        kinds: Iterable[type[Event]],
        function: Callable[..., object],
        observer_class: type[FunctionObserver] = FunctionObserver,
        sender: object = ANY,
    ) -> None:
        """Connect a function of the host's. It has one lane, however many events it observes."""
        with self._lock:
            existing = self._find(function, observer_class)
            self.connect(kinds, existing or observer_class(function, self.recorder), sender)

    def unobserve(
        self,
        kinds: Iterable[type[Event]],
        function: Callable[..., object],
        observer_class: type[FunctionObserver] = FunctionObserver,
        sender: object = ANY,
    ) -> None:
        with self._lock:
            if observer := self._find(function, observer_class):
                self.disconnect(kinds, observer, sender)

    def connect(
        self, kinds: Iterable[type[Event]], observer: Observer, sender: object = ANY
    ) -> None:
        with self._lock:
            if observer not in self._observers:
                self._observers = (*self._observers, observer)
            self._disconnected.pop(observer, None)
            for kind in kinds:
                self._signals[kind].add(observer, sender)
                self._reroute(kind)

    def disconnect(
        self, kinds: Iterable[type[Event]], observer: Observer, sender: object = ANY
    ) -> None:
        """Send nothing new of `kinds` to an observer. What was already emitted still arrives."""
        with self._lock:
            for kind in kinds:
                self._signals[kind].remove(observer, sender)
                self._reroute(kind)
            if not self._is_connected(observer):
                drained = self._disconnected[observer] = threading.Event()
                self._intake.call_in_order(drained.set)
                if not isinstance(observer, FunctionObserver):
                    self._intake.call_in_order(observer.close)

    def send(self, sender: object, event: Event) -> None:
        """`emit` with a blinker sender, which receivers are given and may have filtered on."""
        kind = type(event)
        with self._lock:
            route = self._routes[kind] if self._intake.closed else self._route(kind, sender)
        Emitter({kind: route}, self._intake, self._inline_local).emit(event)

    def send_to(self, observer: Observer, event: Event, *, journalled: bool) -> None:
        """Send an event to one observer alone, in order with the rest."""
        self._intake.admit(
            Route(type(event), (observer,), journalled=journalled), encode_anyhow(event)
        )

    def report_drops(self) -> None:
        """Record every drop so far, and forget the disconnected observers that have finished."""
        # Another thread may hold counts that it has not yet written, and the process may exit
        # once we return. The wait is bounded, because that thread runs the host's log handlers.
        locked = self._reporting.acquire(timeout=_GRACE_SECONDS)
        try:
            self._report_drops()
        finally:
            if locked:
                self._reporting.release()

    def _report_drops(self) -> None:
        self._intake.count_overflow()
        with self._lock:
            observers = self._observers
            done = [
                observer
                for observer, drained in self._disconnected.items()
                if drained.is_set() and not observer.backlog and observer.join(0)
            ]
            self._observers = tuple(observer for observer in observers if observer not in done)
            self._disconnected = {
                each: drained for each, drained in self._disconnected.items() if each not in done
            }
        for observer in observers:
            observer.report_drops()
        for observer in done:
            observer.abort(_CLOSED)

    def flush(self, deadline: float) -> bool:
        """Wait until all that was emitted is handled and journalled, and return whether it is."""
        if caller := CALLER.get():
            # An observer waits neither for itself nor for one that is waiting for it.
            caller.flushing = True
            try:
                handled = self._drain(deadline, lambda o, until: o.flushing or o.wait(until))
            finally:
                caller.flushing = False
        else:
            handled = self._drain(deadline, Observer.wait)
        self.report_drops()
        if self.recorder is None:
            return handled
        stored = self.recorder.wait(deadline)
        lost_before, self._lost = self._lost, self.recorder.lost
        return handled and stored and self._lost == lost_before

    def journalled(self, deadline: float) -> bool:
        """Wait for the journal alone, and return whether its queue was emptied."""
        arrived = self._intake.wait(deadline)
        return arrived and (self.recorder is None or self.recorder.wait(deadline))

    def close(self, deadline: float) -> None:
        """Drain until the deadline, count what is left as dropped, and end every worker."""
        try:
            self._drain(deadline, _wait_unless_stuck)
        finally:
            once = log.Once()
            warner = FunctionObserver(lambda _: once.warn("Emit on a closed runtime."), None)
            self._routes.update({kind: Route(kind, (), (warner,)) for kind in events.ALL})
            self._intake.abort(_CLOSED)
            for observer in self._observers:
                observer.close()
            # Even if a stuck observer used up the time, the others' workers get a moment to exit.
            grace = max(deadline, time.monotonic() + _GRACE_SECONDS)
            for observer in self._observers:
                if not observer.backlog:
                    observer.join(grace)
                observer.abort(_CLOSED)
            self.report_drops()
            if self.recorder is not None:
                self.recorder.finish(max(deadline, time.monotonic() + 2))

    def _drain(self, deadline: float, wait: Callable[[Observer, float], bool]) -> bool:
        if not self._observers:
            return True
        done = self._intake.wait(deadline)
        for _ in range(_FLUSH_ROUNDS):
            before = self._intake.handled
            waited = [wait(observer, deadline) for observer in self._observers]
            done = done and all(waited)
            if not self._intake.wait(deadline) or self._intake.handled == before:
                break
        return done

    def _find(
        self, function: Callable[..., object], observer_class: type[FunctionObserver]
    ) -> Observer | None:
        for observer in self._observers:
            if type(observer) is observer_class and observer.function == function:
                return observer
        return None

    def _is_connected(self, observer: Observer) -> bool:
        return any(observer in signal.receivers.values() for signal in self._signals.values())

    def _reroute(self, kind: type[Event]) -> None:
        self._routes[kind] = self._route(kind)
        if kind is events.AfterConversationTurn:
            self._reroute(events.AfterModelCall)

    def _route(self, kind: type[Event], sender: object = None) -> Route | None:
        observers = self._signals[kind].observers_for(sender)
        inline = tuple(
            observer
            for observer in observers
            if self._inline
            and isinstance(observer, FunctionObserver)
            and not (observer.is_async or observer.redacted)
        )
        queued = tuple(observer for observer in observers if observer not in inline)
        turns = self._routes[events.AfterConversationTurn]
        metered = kind is events.AfterModelCall and turns is not None and bool(turns.queued)
        if not (observers or metered):
            return None
        return Route(kind, queued, inline, sender=sender, metered=metered)


def _wait_unless_stuck(observer: Observer, deadline: float) -> bool:
    while not observer.wait(min(deadline, time.monotonic() + 0.1)):
        now = time.monotonic()
        if now >= deadline or now - (observer.busy_since or now) > STUCK_SECONDS:
            return False
    return True
