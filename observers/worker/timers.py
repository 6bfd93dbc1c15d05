"""`skill.later`. The worker keeps the functions, and its host keeps the time."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from observers.events import Event
from observers.worker.protocol import MAX_TIMERS, Cancel, Later

# So that a call which always asks for another cannot keep its host's thread spinning.
_LEAST_REPEAT = 0.1
# An event's time is in whole microseconds.
_ROUNDING = 2e-6


class Functions:
    """In the worker: the functions that wait to be called."""

    def __init__(self, send: Callable[[Later | Cancel], None]) -> None:
        self._send = send
        self._numbers = itertools.count()
        self._waiting: dict[int, Callable[[], object]] = {}

    def add(self, seconds: float, function: Callable[[], object]) -> Callable[[], None]:
        """Have the host ask for `function` in `seconds`, and return what cancels that."""
        if len(self._waiting) >= MAX_TIMERS:
            raise RuntimeError(
                f"skill.later already has {MAX_TIMERS} calls waiting, which is its limit. "
                "Cancel those that are no longer wanted."
            )
        number = next(self._numbers)
        self._waiting[number] = function
        self._send(Later(number, seconds))

        def cancel() -> None:
            if self._waiting.pop(number, None) is not None:
                self._send(Cancel(number))

        return cancel

    def take(self, number: int) -> Callable[[], object]:
        """Return the function that is due. It may have been cancelled while the host asked."""
        return self._waiting.pop(number, lambda: None)


class Timer(NamedTuple):
    due: float
    number: int
    #: The event during which it was asked for. Its records belong to that one's session.
    cause: Event | None


class Schedule:
    """In the host: when each of one worker's functions is due."""

    def __init__(self) -> None:
        self._timers: dict[int, Timer] = {}

    def __len__(self) -> int:
        return len(self._timers)

    def note(self, asked: Later | Cancel, now: float, cause: Event | None, repeat: bool) -> None:
        if isinstance(asked, Cancel):
            self._timers.pop(asked.number, None)
        else:
            seconds = max(asked.seconds, _LEAST_REPEAT) if repeat else asked.seconds
            self._timers[asked.number] = Timer(now + seconds, asked.number, cause)

    @property
    def next_due(self) -> float:
        return min((timer.due for timer in self._timers.values()), default=float("inf"))

    def take(self, until: float) -> Timer | None:
        """Remove and return the first timer, if it is due by `until`."""
        first = min(self._timers.values(), default=None)
        return self._timers.pop(first.number) if first and first.due <= until + _ROUNDING else None
