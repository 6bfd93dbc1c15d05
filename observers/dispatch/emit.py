"""All that happens on the host's thread. It is one function, because each call would show."""

import threading
from collections import deque
from types import CoroutineType as Coroutine

from observers.dispatch.intake import Intake, Route
from observers.dispatch.observer import Observer
from observers.errors import error_fields
from observers.events import Event
from observers.events.codec import IMMUTABLE, encode, encode_anyhow, is_readable, with_frozen

# An inline observer that answers each event with another would never give the thread back.
MAX_NESTED = 10_000
# A snapshot this small needs no checks: it cannot be nested too deeply to read, and a full queue
# of them is within a lane's limit of bytes.
_SMALL = 768


class _InlineTurn:
    """Whether a thread is inside an inline observer, and what was emitted from there."""

    __slots__ = ("busy", "waiting")

    def __init__(self) -> None:
        self.busy = False
        self.waiting: deque[tuple[Route, Event]] = deque()


class InlineTurns(threading.local):
    def __init__(self) -> None:
        self.turn = _InlineTurn()


class Emitter:
    """`routes` says who listens to each event. `None` is nobody."""

    def __init__(
        self, routes: dict[type[Event], Route | None], intake: Intake, turns: InlineTurns
    ) -> None:
        self._routes = routes
        self._intake = intake
        self._turns = turns

    def emit(self, event: Event) -> None:
        """Tell the observers. Runs no host hook, and never raises for an observer or a payload.

        Background observers get a snapshot. Inline ones are called here, in order, and only
        `KeyboardInterrupt` gets through them. An event that one of those emits waits until the
        present one has reached them all, so that each sees events in emit order.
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
                if type(value := getattr(event, name)) not in IMMUTABLE:
                    event = with_frozen(event, name, value)
            turn = self._turns.turn
            if turn.busy:
                turn.waiting.append((route, event))
                return
            try:
                turn.busy = True
                for function in route.functions:
                    try:
                        if (result := function(event)) is not None and type(result) is Coroutine:
                            route.owner(function).finish_later(event, result)
                    except BaseException as error:
                        _swallow(route.owner(function), event, error)
                if turn.waiting:
                    _send_waiting(turn)
            finally:
                turn.busy = False


def _send_waiting(turn: _InlineTurn) -> None:
    room = MAX_NESTED
    while turn.waiting:
        route, event = turn.waiting.popleft()
        room -= 1
        for observer, function in zip(route.inline, route.functions, strict=True):
            if room < 0:
                observer.drop(1, f"observers emitted over {MAX_NESTED:,} events in answer to one")
                continue
            try:
                if type(result := function(event)) is Coroutine:
                    observer.finish_later(event, result)
            except BaseException as error:
                _swallow(observer, event, error)


def _swallow(observer: Observer, event: Event, error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt):
        raise error
    observer.fail(event, error_fields(error))
