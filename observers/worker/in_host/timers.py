"""The host's side of `skill.later`: a skill's clock, and when each of its timers is due."""

import time
from typing import NamedTuple

from observers.events import Event
from observers.worker.protocol import Cancel, Later

# The shortest delay of a timer that no event started. Without it, a timer that always starts
# another would keep the host's thread spinning.
_MIN_REPEAT_SECONDS = 0.1
# An event's timestamp is rounded to whole microseconds.
_ROUNDING = 2e-6


class Clock:
    """Real time."""

    simulated = False

    def now(self) -> float:
        """Return the seconds by which timers and rate limits are measured."""
        return time.monotonic()

    def timestamp(self) -> float:
        """Return the seconds since 1970."""
        return time.time()

    def move_to(self, seconds: float) -> None:
        """Set a simulated clock. A real one ignores this."""


class SimulatedClock(Clock):
    """The time of the event or timer that is being handled, for tests and `observers try`.

    Each skill needs its own, because each works through its queue at its own pace.
    """

    simulated = True

    def __init__(self) -> None:
        self._now = time.time()

    def now(self) -> float:
        return self._now

    def timestamp(self) -> float:
        return self._now

    def move_to(self, seconds: float) -> None:
        self._now = seconds


class Timer(NamedTuple):
    due: float
    #: The number by which the worker knows the function to call.
    number: int
    #: The event whose handler started the timer. The timer's records go to that event's session.
    cause: Event | None


class Schedule:
    """The pending timers of one worker."""

    def __init__(self) -> None:
        self._timers: dict[int, Timer] = {}

    def __len__(self) -> int:
        return len(self._timers)

    def apply(self, request: Later | Cancel, now: float, cause: Event | None, repeat: bool) -> None:
        """Start or cancel a timer. `repeat` means that no event's handler made the request."""
        if isinstance(request, Cancel):
            self._timers.pop(request.number, None)
        else:
            seconds = max(request.seconds, _MIN_REPEAT_SECONDS) if repeat else request.seconds
            self._timers[request.number] = Timer(now + seconds, request.number, cause)

    @property
    def next_due(self) -> float:
        return min((timer.due for timer in self._timers.values()), default=float("inf"))

    def pop_due(self, until: float) -> Timer | None:
        """Remove and return the earliest timer, if it is due by `until`."""
        first = min(self._timers.values(), default=None)
        return self._timers.pop(first.number) if first and first.due <= until + _ROUNDING else None
