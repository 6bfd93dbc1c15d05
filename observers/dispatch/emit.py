"""The work done on the host's thread. It is one function, because each extra call is measurable."""

import threading
from collections import deque
from types import CoroutineType as Coroutine

from observers.dispatch.intake import Intake, Route
from observers.dispatch.observer import Observer
from observers.errors import error_fields
from observers.events import Event
from observers.events.codec import IMMUTABLE, encode, encode_anyhow, is_readable, with_frozen

# Without a limit, an inline observer that emits on every event would never return to the host.
MAX_NESTED = 10_000
# A snapshot this small needs no checks: it cannot be nested too deeply to read, and a full queue
# of them is within a lane's limit of bytes.
_SMALL = 768


class _InlineState:
    """Whether a thread is inside an inline observer, and what was emitted from there."""

    __slots__ = ("busy", "waiting")

    def __init__(self) -> None:
        self.busy = False
        self.waiting: deque[tuple[Route, Event]] = deque()


class InlineLocal(threading.local):
    def __init__(self) -> None:
        self.state = _InlineState()


class Emitter:
    """`routes` holds the observers of each event, or `None` if it has none."""

    def __init__(
        self, routes: dict[type[Event], Route | None], intake: Intake, inline_local: InlineLocal
    ) -> None:
        self._routes = routes
        self._intake = intake
        self._inline_local = inline_local

    def emit(self, event: Event) -> None:
        """Deliver an event. Runs no host hook, and never raises for an observer or a payload.

        Background observers get a snapshot. Inline ones are called here, in order, and only
        `KeyboardInterrupt` gets through them. An event that one of those emits waits until the
        current one has reached them all, so that each sees events in emit order.
        """
        try:
            route = self._routes[type(event)]
        except KeyError:
            raise TypeError(f"emit takes an event from observers.events, not {event!r}") from None
        if route is None:
            return

        if route.to_intake:
            try:
                snapshot = encode(event)
            except Exception:
                snapshot = encode_anyhow(event)
            intake = self._intake
            queue = intake.queue
            if len(snapshot) <= _SMALL and len(queue) < intake.capacity:
                queue.append((route, snapshot))
                if not intake.awake:
                    intake.wake()
            else:
                intake.admit(route, snapshot if is_readable(snapshot) else encode_anyhow(event))

        if route.functions:
            for name in route.payload:
                value = getattr(event, name)
                if type(value) not in IMMUTABLE:
                    event = with_frozen(event, name, value)
            state = self._inline_local.state
            if state.busy:
                state.waiting.append((route, event))
                return
            try:
                state.busy = True
                for function in route.functions:
                    try:
                        result = function(event)
                        if result is not None and type(result) is Coroutine:
                            route.owner(function).finish_later(event, result)
                    except BaseException as error:
                        _swallow(route.owner(function), event, error)
                if state.waiting:
                    _send_waiting(state)
            finally:
                state.busy = False


def _send_waiting(state: _InlineState) -> None:
    room = MAX_NESTED
    while state.waiting:
        route, event = state.waiting.popleft()
        room -= 1
        for observer, function in zip(route.inline, route.functions, strict=True):
            if room < 0:
                observer.drop(1, f"observers emitted over {MAX_NESTED:,} events in answer to one")
                continue
            try:
                result = function(event)
                if type(result) is Coroutine:
                    observer.finish_later(event, result)
            except BaseException as error:
                _swallow(observer, event, error)


def _swallow(observer: Observer, event: Event, error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt):
        raise error
    observer.fail(event, error_fields(error))
