"""What an adapter remembers of a session from one run to the next, and when it ends."""

import os
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from observers import events
from observers.frameworks.shapes import ToolRequest
from observers.frameworks.steps import Steps, finish

if TYPE_CHECKING:
    from observers import Runtime

#: Past this many, the least recently used session is ended and evicted. It can start again.
MAX_SESSIONS = 10_000


@dataclass
class Models:
    """The model that an agent last requested, and the one that last served that request."""

    asked: str | None = None
    answered: str | None = None


@dataclass
class SessionMemory:
    host: str
    id: str
    started: bool = False
    #: The time of its latest event.
    last: datetime | None = None
    models: Models = field(default_factory=Models)
    #: For each open turn, a function that completes it if its framework never does.
    turns: dict[object, Callable[[], Steps]] = field(default_factory=dict)
    #: The calls that wait for a person's decision, under the framework's id for the question.
    waiting: dict[str, list[ToolRequest | None]] = field(default_factory=dict)


class _Sessions:
    """One runtime's sessions. No framework says when one ends, so they end with the runtime."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        #: By host and id, least recently used first. Threads share it, so use atomic operations.
        self._known: OrderedDict[tuple[str, str], SessionMemory] = OrderedDict()
        self._hosts: set[str] = set()

    def find(self, host: str, session_id: str) -> SessionMemory:
        self._hosts.add(host)
        session = self._known.setdefault((host, session_id), SessionMemory(host, session_id))
        with suppress(KeyError):  # Another thread may have evicted it just now.
            self._known.move_to_end((host, session_id))
        if len(self._known) > MAX_SESSIONS:
            key, oldest = self._known.popitem(last=False)
            if oldest.turns:
                self._known[key] = oldest
            else:
                self._end(oldest, "idle")
        return session

    def observe(self, event: events.Event) -> None:
        if isinstance(event, events.AppShutdown):
            _sessions.pop(self._runtime, None)
            while self._known:
                self._end(self._known.popitem(last=False)[1], event.reason)
        elif event.session_id and not event.inferred:
            # The host has ended this one itself, unless a run has come since.
            for host in self._hosts.copy():
                session = self._known.get((host, event.session_id))
                if session and session.last and session.last <= event.timestamp:
                    self._known.pop((host, event.session_id), None)

    def _end(self, session: SessionMemory, reason: str | None) -> None:
        for force_end in session.turns.copy().values():
            finish(force_end())
        if session.last is not None:
            # It ended with its last event: the idle time since then is no part of its length.
            about: dict[str, Any] = {"session_id": session.id, "host": session.host}
            for kind in (events.BeforeSessionEnd, events.SessionEnd):
                end = kind(reason=reason, timestamp=session.last, inferred=True, **about)
                self._runtime.emit(end)


# By runtime and not by adapter, as hosts often make a new adapter for each run.
_sessions: dict["Runtime", _Sessions] = {}


def find_session(runtime: "Runtime", host: str, session_id: object) -> SessionMemory:
    """Return the session with that id, or a new one for a run that has none."""
    sessions = _sessions.get(runtime)
    if sessions is None:
        sessions = _sessions.setdefault(runtime, _Sessions(runtime))
        runtime.observe(events.SessionEnd, sessions.observe)
        runtime.observe(events.AppShutdown, sessions.observe)
    return sessions.find(host, new_id() if session_id is None else str(session_id))


def new_id() -> str:
    return os.urandom(12).hex()
