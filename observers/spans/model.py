"""What the tree is made of, and how long each part took."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

import msgspec

from observers import events as e
from observers.events import Event

#: A longer duration, of over thirty years, is a host's mistake.
_MAX_MS = 1e12

#: A kind, a session, and the id or else the name by which a span's events find each other.
Key = tuple[str, str | None, object]


class Wait(msgspec.Struct):
    """A request for permission, and its answer once there is one."""

    asked: e.PermissionRequested
    answered: e.PermissionResolved | None = None


class Span(msgspec.Struct, eq=False):
    """A `turn`, `agent`, `model`, `tool` or `compaction`, with those of its events that came.

    A turn or sub-agent has no events while it is known only from the ids of what it holds.
    """

    kind: str
    key: Key
    #: `None` directly below the session.
    parent: "Span | None" = None
    start: Any = None
    end: Any = None
    error: e.ToolError | None = None
    waits: tuple[Wait, ...] = ()
    #: Whether an earlier turn of its session, or sub-agent of its turn, had the same id.
    repeat: bool = False
    #: Free for the code that reads the tree to attach its own data.
    note: Any = None
    figures: Any = None

    @property
    def first(self) -> Any:
        return self.start or self.end or self.error

    @property
    def last(self) -> Any:
        """The event that says the most about it."""
        return self.end or self.error or self.start

    @property
    def status(self) -> str:
        """The status of its end event, or `unfinished` if it has none."""
        status: str = self.end.status if self.end else "error" if self.error else "unfinished"
        return status

    @property
    def duration_ms(self) -> float | None:
        """The host's duration, or else the time between events that the host timestamped."""
        start, last = self.start, self.last
        took: float | None = self.end.duration_ms if self.end else None
        untimed = took is None and start and last is not start
        if untimed and not (start.inferred or last.inferred or _is_translated(last.host)):
            took = _between(start, last)
        return took if took is not None and 0 <= took <= _MAX_MS else None

    @property
    def waiting(self) -> bool:
        """Whether it has asked for permission, and no answer has been reported."""
        return not self.end and any(wait.answered is None for wait in self.waits)

    def length_of(self, wait: Wait) -> float | None:
        """Return how long the answer to one of its requests took, if that can be known."""
        answer = wait.answered
        if answer and (not answer.inferred or answer.decision == "denied"):
            return max(0.0, _between(wait.asked, answer))
        # Agents do not say when a call was allowed, but may say how long it then ran.
        ran = self.duration_ms if self.kind == "tool" else None
        waited = 0.0 if ran is None else _between(wait.asked, self.last) - ran
        if waited > 0:
            return waited
        # An approval inferred before the call's end has the time at which its command started.
        if answer and answer.decision == "allowed" and self.end and _between(answer, self.end) > 0:
            return max(0.0, _between(wait.asked, answer))
        return None

    def lineage(self) -> Iterator["Span"]:
        """Yield it, and then each span that holds it, the nearest first."""
        span: Span | None = self
        while span is not None:
            yield span
            span = span.parent


class SessionSpan(msgspec.Struct, eq=False):
    """`first` and `last` are the times of the earliest and latest things that happened in it."""

    first: datetime
    last: datetime
    host: str | None
    project: str | None
    #: Its latest `SessionStart` or `SessionRestore`, and any `SessionEnd` since.
    start: Event | None = None
    end: Event | None = None
    #: Its latest turn, open or not.
    turn: Span | None = None
    #: Free for the code that reads the tree to attach its own data.
    note: Any = None

    @property
    def duration_ms(self) -> float:
        return round((self.last - self.first).total_seconds() * 1000, 3)


def _between(earlier: Event, later: Event) -> float:
    return (later.timestamp - earlier.timestamp).total_seconds() * 1000


@cache
def _is_translated(host: str | None) -> bool:
    """Return whether `host` is a coding agent. Its timestamps are then no source of durations.

    Translation has already set `duration_ms` wherever the timestamps are the agent's own.
    """
    from observers.hosts import DIALECTS  # Late, as few programs that embed us ever need it.

    return host in DIALECTS
