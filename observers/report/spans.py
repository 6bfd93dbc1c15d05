"""Pairing the start of each turn, call and compaction with its end."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from observers import events as e
from observers.events import Event
from observers.hosts import HOSTS

#: A longer duration, of over thirty years, is a host's mistake.
_MAX_MS = 1e12

# Each kind of span: the event that starts it, the one that ends it, and what the two share.
_KINDS: dict[str, tuple[type[Event], type[Event], Callable[[Any], object]]] = {
    "turn": (e.BeforeConversationTurn, e.AfterConversationTurn, lambda x: x.turn_id),
    "model": (e.BeforeModelCall, e.AfterModelCall, lambda x: x.call_id),
    "tool": (e.BeforeToolExecution, e.AfterToolExecution, lambda x: x.call_id or x.tool_name),
    "agent": (e.BeforeSubAgentExecution, e.AfterSubAgentExecution, lambda x: x.name),
    "compaction": (e.BeforeCompaction, e.AfterCompaction, lambda x: None),
}
_ROLES = {event: (kind, row[2]) for kind, row in _KINDS.items() for event in row[:2]}
_ROLES[e.ToolError] = _ROLES[e.AfterToolExecution]
_STARTS = frozenset(start for start, _, _ in _KINDS.values())
SPAN_EVENTS = frozenset(_ROLES)


class Span(msgspec.Struct):
    """One turn, call or compaction, with whichever of its events are in the journal."""

    kind: str
    start: Any = None
    end: Any = None
    error: e.ToolError | None = None
    #: The skills that observed its events, as the journal joins them.
    skills: str = ""

    @property
    def last(self) -> Any:
        """The event that says the most about it."""
        return self.end or self.error or self.start

    @property
    def status(self) -> str:
        """That of its end, or `unfinished` if the journal has none."""
        status: str = self.end.status if self.end else "error" if self.error else "unfinished"
        return status

    @property
    def duration_ms(self) -> float | None:
        """The host's figure or, failing that, the time between events that the host stamped."""
        start, last = self.start, self.last
        took: float | None = self.end.duration_ms if self.end else None
        # Translation times a coding agent's work whenever the timestamps are the agent's own.
        untimed = took is None and start and last is not start and last.host not in HOSTS
        if untimed and not (start.inferred or last.inferred):
            took = (last.timestamp - start.timestamp).total_seconds() * 1000
        return took if took is not None and 0 <= took <= _MAX_MS else None


class _Waiting(dict[object, list[Span]]):
    """Spans that lack an event, by what that event will have in common with them."""

    def put(self, key: object, span: Span) -> None:
        self.setdefault(key, []).append(span)

    def take(self, key: object) -> Span | None:
        # The latest first: without call ids, a start that never ended must not take the next end.
        if (spans := self.get(key)) is None:
            return None
        if len(spans) == 1:
            del self[key]
        return spans.pop()


class Pairing:
    """Gives each span once. A failed tool's two events make one span, in either order."""

    def __init__(self) -> None:
        self._started = _Waiting()
        self._without_end = _Waiting()
        self._without_error = _Waiting()

    def add(self, event: Any, skills: str) -> Span | None:
        """Take one of `SPAN_EVENTS`, and return the span that it ends, if any."""
        kind, identify = _ROLES[type(event)]
        key = kind, event.session_id, event.agent_id, identify(event)
        if type(event) in _STARTS:
            self._started.put(key, Span(kind, event, skills=skills))
            return None
        if type(event) is e.ToolError:
            if (span := self._without_error.take(key)) is None:
                span = self._started.take(key) or Span(kind)
                self._without_end.put(key, span)
            span.error = event
            span.skills += skills
            return span if span.end else None
        failed = kind == "tool" and event.status == "error"
        span = (failed and self._without_end.take(key)) or self._started.take(key) or Span(kind)
        span.end = event
        span.skills += skills
        if failed and span.error is None:
            self._without_error.put(key, span)
            return None
        return span

    def rest(self) -> Iterator[Span]:
        """Yield the spans that still lack an event."""
        for waiting in (self._without_error, self._without_end, self._started):
            for spans in waiting.values():
                yield from spans
