"""All the workers of one process: which may be alive, and the few threads that serve them."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from observers.dispatch.lane import LINGER, start_thread
from observers.util import forks

#: How many turns run at once. One that is slow stops counting, so that it holds up no other.
TURNS, SLOW_SECONDS = 16, 0.5
#: How long events wait for a place before a worker is let go in spite of its `skill.later`.
TIMER_PATIENCE = 2.0


class Member(Protocol):
    """A skill in one project. The fleet makes one call of it at a time, from any thread."""

    #: When its worker last had an event or a timer's call, on the monotonic clock.
    last_used: float
    #: How many workers may be alive, if its own is to be one.
    most_live: int

    @property
    def has_events(self) -> bool: ...

    @property
    def places(self) -> int:
        """How many places it takes: one for each of its workers, and at least one."""

    @property
    def waiting(self) -> bool:
        """Whether letting its worker go would lose a call of `skill.later`."""

    def take_turn(self) -> float | None:
        """Do some work. Return when to come back unasked, or `None` if it has no worker now."""

    def let_go(self) -> None:
        """End its worker, if it has one, and leave its events in their queue."""


class Fleet:
    """Gives members turns in the order that they asked. Only one with a place may have a worker.

    A member holds no thread while it waits for a turn or a place, or while its worker is idle.
    """

    def __init__(self) -> None:
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        self._changed = threading.Condition()
        #: Those with a place, and when each wants its next turn.
        self._live: dict[Member, float] = {}
        #: Those that have asked for a turn, and those that are having one, and since when.
        self._asking: dict[Member, float] = {}
        self._busy: dict[Member, float] = {}
        #: Those that are being let go, whose places are already others'.
        self._leaving: set[Member] = set()
        self._next_due = float("inf")
        self._threads = self._spare_threads = 0

    def ask(self, member: Member) -> bool:
        """Give `member` a turn that begins after this call. Say whether a thread is there to."""
        with self._changed:
            self._asking.setdefault(member, time.monotonic())
            if member not in self._busy:
                self._call_thread()
            return self._threads > 0

    def work_here(self, deadline: float) -> None:
        """Work on the caller's thread, if no other could start: at exit, in Python 3.12."""
        while time.monotonic() < deadline:
            with self._changed:
                turn = None if self._threads else self._next_turn()
            if turn is None:
                return
            turn()

    def _call_thread(self) -> None:
        if self._spare_threads:
            self._changed.notify()
        elif start_thread(self._serve, "workers"):
            self._threads += 1
            self._spare_threads += 1

    def _serve(self) -> None:
        while turn := self._await_turn():
            turn()
            with self._changed:
                self._spare_threads += 1

    def _await_turn(self) -> Callable[[], None] | None:
        """Return this thread's next work, or `None` if it should end. One stays to keep time."""
        with self._changed:
            enough = time.monotonic() + LINGER
            while (turn := self._next_turn()) is None:
                now = time.monotonic()
                if now >= enough and (self._spare_threads > 1 or not (self._live or self._asking)):
                    self._threads -= 1
                    self._spare_threads -= 1
                    self._changed.notify()
                    return None
                patience = SLOW_SECONDS / 4 if self._asking else LINGER
                self._changed.wait(min(patience, self._next_due - now))
            self._spare_threads -= 1
            self._call_thread()
            return turn

    def _next_turn(self) -> Callable[[], None] | None:
        now = time.monotonic()
        if now >= self._next_due:
            for member in [member for member, due in self._live.items() if due <= now]:
                self._live[member] = float("inf")
                self._asking.setdefault(member, now)
            self._next_due = min(self._live.values(), default=float("inf"))
        if sum(now - since < SLOW_SECONDS for since in self._busy.values()) >= TURNS:
            return None
        full = False
        for member, since in self._asking.items():
            if member in self._busy or member in self._leaving:
                continue
            if member in self._live or not member.has_events or self._has_room_for(member):
                return self._begin(member, None)
            if not full and (other := self._least_needed(now - since >= TIMER_PATIENCE)):
                return self._begin(member, other)
            full = True
        return None

    def _least_needed(self, overdue: bool) -> Member | None:
        """Choose the worker to let go: an idle one, and one with timers only if no other can go."""
        choice = [member for member in self._live if not member.waiting]
        stuck_since = time.monotonic() - TIMER_PATIENCE
        if overdue and all(self._busy.get(each, float("inf")) <= stuck_since for each in choice):
            choice = list(self._live)
        return min(
            (member for member in choice if member not in self._busy),
            key=lambda member: (member.has_events, member.last_used),
            default=None,
        )

    def _begin(self, member: Member, other: Member | None) -> Callable[[], None]:
        """Book a turn for `member`, in the place of `other` if that is given."""
        del self._asking[member]
        self._busy[member] = time.monotonic()
        if other is not None:
            del self._live[other]
            self._leaving.add(other)
        if member in self._live or other is not None or self._has_room_for(member):
            self._live[member] = float("inf")
        return lambda: self._run(member, other)

    def _has_room_for(self, member: Member) -> bool:
        return member.has_events and sum(each.places for each in self._live) < member.most_live

    def _run(self, member: Member, other: Member | None) -> None:
        if other is not None:
            other.let_go()
            with self._changed:
                self._leaving.remove(other)
                self._changed.notify()
        due = None
        if member in self._live:
            due = member.take_turn()
        else:
            member.let_go()
        with self._changed:
            del self._busy[member]
            if due is None:
                self._live.pop(member, None)
            else:
                self._live[member] = due
                self._next_due = min(self._next_due, due)


FLEET = Fleet()
