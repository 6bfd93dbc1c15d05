"""The blinker signal of one event, and inline delivery to the host's own observers."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import blinker

from observers.dispatch.observer import FunctionObserver, Observer
from observers.errors import error_fields
from observers.events import Event
from observers.events.codec import IMMUTABLE, PAYLOAD_FIELDS, read_only

Send = Callable[[Event], None]

# An inline observer that answers each event with another would never give the thread back.
MAX_NESTED = 10_000


class Signal(blinker.Signal):
    """A signal that holds its receivers strongly, and in the order they connected.

    blinker's `send` has no order and stops at the first exception, so delivery reads `ordered`.
    """

    ordered: tuple[Observer, ...] = ()

    def connect(self, receiver: Any, sender: Any = blinker.ANY, weak: bool = False) -> Any:
        super().connect(receiver, sender, weak=False)
        self._reorder()
        return receiver

    def disconnect(self, receiver: Any, sender: Any = blinker.ANY) -> None:
        super().disconnect(receiver, sender)
        self._reorder()

    def _reorder(self) -> None:
        self.ordered = tuple(r for r in self.receivers.values() if isinstance(r, Observer))


class _Turn:
    """Whether a thread is inside an inline observer, and what was emitted from there."""

    __slots__ = ("busy", "waiting")

    def __init__(self) -> None:
        self.busy = False
        self.waiting: deque[tuple[tuple[FunctionObserver, ...], Event]] = deque()


class Turns(threading.local):
    def __init__(self) -> None:
        self.turn = _Turn()


def inline_sender(
    kind: type[Event], observers: tuple[FunctionObserver, ...], turns: Turns, enqueue: Send | None
) -> Send:
    """Return a function that calls `observers` in order, on the caller's thread.

    Only `KeyboardInterrupt` gets through. An event emitted by an observer waits until the
    present one has reached them all, so that each sees events in emit order.
    """
    payload = PAYLOAD_FIELDS[kind]
    functions = tuple(observer.function for observer in observers)
    owners = {id(observer.function): observer for observer in observers}

    def send(event: Event) -> None:
        if enqueue is not None:
            enqueue(event)
        for name in payload:
            if type(getattr(event, name)) not in IMMUTABLE:
                event = read_only(event)
                break
        turn = turns.turn
        if turn.busy:
            turn.waiting.append((observers, event))
            return
        try:
            turn.busy = True
            for function in functions:
                try:
                    function(event)
                except BaseException as error:
                    _swallow(owners[id(function)], event, error)
            if turn.waiting:
                _send_waiting(turn)
        finally:
            turn.busy = False

    return send


def _send_waiting(turn: _Turn) -> None:
    room = MAX_NESTED
    while turn.waiting:
        observers, event = turn.waiting.popleft()
        room -= 1
        for observer in observers:
            if room < 0:
                observer.drop(1, f"observers emitted over {MAX_NESTED:,} events in answer to one")
                continue
            try:
                observer.function(event)
            except BaseException as error:
                _swallow(observer, event, error)


def _swallow(observer: Observer, event: Event, error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt):
        raise error
    observer.fail(event, error_fields(error))
