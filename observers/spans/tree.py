"""Pairing each start with its end, and placing each span below the one that it happened in."""

import sys
from collections import OrderedDict, deque
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from msgspec.structs import replace

from observers import events as e
from observers.events import Event
from observers.spans.match import PAIRS, best_fit, key_of, spawner
from observers.spans.model import Key, SessionSpan, Span, Wait

#: How many turns and sub-agents are kept for late events: a sub-agent may outlive its turn.
MAX_PARENTS = 8000
#: How many failed calls can still be joined by their `ToolError`.
MAX_FAILED = 1000
MAX_WAITS = 128
# How many of the latest open spans are searched for the call that started a sub-agent.
_MAX_SEARCHED = 2000

_STARTS = {start: kind for kind, (start, _) in PAIRS.items()}
_ENDS = {end: kind for kind, (_, end) in PAIRS.items()}
#: The events that spans are made of. Any other only happens in a span.
SPAN_EVENTS = frozenset({*_STARTS, *_ENDS, e.ToolError})


class _Index(OrderedDict[Span, None]):
    """Spans, oldest first, that can also be found by key."""

    def __init__(self) -> None:
        super().__init__()
        self.by_key: dict[Key, list[Span]] = {}

    def add(self, span: Span) -> None:
        self[span] = None
        self.by_key.setdefault(span.key, []).append(span)

    def remove(self, span: Span) -> Span:
        del self[span]
        same_key = self.by_key[span.key]
        if len(same_key) == 1:
            del self.by_key[span.key]
        else:
            same_key.remove(span)
        return span

    def find(self, key: Key, event: Event) -> Span | None:
        same_key = self.by_key.get(key)
        return best_fit(same_key, event) if same_key else None

    def take(self, key: Key, event: Event) -> Span | None:
        same_key = self.by_key.get(key)
        return self.remove(best_fit(same_key, event)) if same_key else None


class Tree:
    """Give it events in order with `add`, and take each span once from `ended`. Not thread-safe.

    It keeps at most `limit` open spans, and as many sessions. Past that the oldest span ends
    unfinished, and the session that has been idle the longest is forgotten.
    """

    def __init__(self, limit: int = sys.maxsize) -> None:
        self._limit = limit
        #: In the order in which they began.
        self.sessions: dict[str | None, SessionSpan] = {}
        self._open = _Index()
        #: Calls that have only one of the two events of a failure: the end, or the `ToolError`.
        self._failed, self._raised = _Index(), _Index()
        #: The spans of `_failed` that `ended` holds back, as their `ToolError` may be next.
        self._held: OrderedDict[Span, None] = OrderedDict()
        self._parents: OrderedDict[Key, Span] = OrderedDict()
        self._ended: deque[Span] = deque()

    def add(self, event: Event) -> Span | None:
        """Return the span that one of `SPAN_EVENTS` is part of, or that another happened in."""
        session = self.sessions.get(event.session_id)
        if session is None:
            session = self._new_session(event)
        if event.timestamp > session.last and not (event.inferred and _is_noticed_late(event)):
            session.last = event.timestamp
        if kind := _STARTS.get(type(event)):
            return self._begin(kind, event, session)
        if kind := _ENDS.get(type(event)):
            return self._end(kind, event, session)
        if type(event) is e.ToolError:
            return self._add_tool_error(event, session)
        return self._add_other(event, session)

    def ended(self) -> Iterator[Span]:
        """Yield the spans that have ended since the last call.

        The tree remembers a turn or sub-agent after that, but not its prompt and response.
        """
        while self._ended:
            span = self._ended.popleft()
            yield span
            if span.kind in ("turn", "agent"):
                span.start = span.start and replace(span.start, prompt=None)
                span.end = span.end and replace(span.end, prompt=None, response=None)

    def open_spans(self) -> Iterator[Span]:
        """Yield the spans that have begun and not ended, oldest first."""
        return iter(self._open)

    def is_open(self, span: Span) -> bool:
        return span in self._open

    def turn_at(self, session_id: str | None, time: datetime) -> Span | None:
        """Return a session's latest turn, unless that was over before `time`."""
        session = self.sessions.get(session_id)
        turn = session.turn if session else None
        return None if turn and turn.end and turn.end.timestamp < time else turn

    def release_failed(self, before: datetime | None = None) -> None:
        """End failed calls without waiting for their `ToolError`: all, or those up to `before`."""
        while self._held and (before is None or next(iter(self._held)).end.timestamp <= before):
            self._ended.append(self._held.popitem(last=False)[0])

    def finish(self) -> None:
        """End every span as it stands, each before the one that holds it."""
        self.release_failed()
        for index in (self._raised, self._open):
            self._ended += map(index.remove, list(reversed(index)))

    def _new_session(self, event: Event) -> SessionSpan:
        if len(self.sessions) >= self._limit:
            del self.sessions[min(self.sessions, key=lambda name: self.sessions[name].last)]
        session = SessionSpan(event.timestamp, event.timestamp, event.host, event.project)
        self.sessions[event.session_id] = session
        return session

    def _begin(self, kind: str, event: Event, session: SessionSpan) -> Span:
        key = key_of(kind, event)
        same_key = self._open.by_key.get(key)
        if same_key and same_key[-1].start.event_id == event.event_id:
            return same_key[-1]  # A duplicate event.
        span = self._new_span(kind, key, event, session)
        span.start = event
        self._add_bounded(self._open, span)
        return span

    def _end(self, kind: str, event: Any, session: SessionSpan) -> Span:
        key, failed = key_of(kind, event), kind == "tool" and event.status == "error"
        span = self._raised.take(key, event) if failed else None
        span = span or self._open.take(key, event) or self._new_span(kind, key, event, session)
        span.end = event
        if failed and span.error is None:
            self._held[span] = None
            self._failed.add(span)
            if len(self._failed) > MAX_FAILED:
                self._release(self._failed.remove(next(iter(self._failed))))
        else:
            self._ended.append(span)
        return span

    def _add_tool_error(self, event: e.ToolError, session: SessionSpan) -> Span:
        key = key_of("tool", event)
        # A failure that was already released may be an earlier call's, if another is open by now.
        span = self._failed.find(key, event)
        if span and (span in self._held or key not in self._open.by_key):
            self._release(self._failed.remove(span))
        else:
            span = self._open.take(key, event) or self._new_span("tool", key, event, session)
            self._add_bounded(self._raised, span)
        span.error = event
        return span

    def _add_other(self, event: Event, session: SessionSpan) -> Span | None:
        if type(event) in (e.SessionStart, e.SessionRestore):
            session.start, session.end = event, None
        elif isinstance(event, e.SessionEnd):
            session.end = event
        call = hasattr(event, "tool_name") and self._open.find(key_of("tool", event), event)
        span = call or self._parent_of(event, event.agent_id, session)
        if span and isinstance(event, e.PermissionRequested) and len(span.waits) < MAX_WAITS:
            span.waits += (Wait(event),)
        elif span and isinstance(event, e.PermissionResolved):
            for wait in span.waits:
                if wait.answered is None and key_of("tool", wait.asked) == key_of("tool", event):
                    wait.answered = event
                    break
        return span

    def _new_span(self, kind: str, key: Key, event: Any, session: SessionSpan) -> Span:
        """Create the span whose first event is `event`, and give it its parent."""
        if kind not in ("turn", "agent"):
            parent = self._parent_of(event, event.agent_id, session)
            # Agents give the user's command to compact a turn's id, though no turn begins.
            manual = kind == "compaction" and event.trigger == "manual"
            return Span(kind, key, None if manual and parent and not parent.first else parent)
        known = self._parents.get(key)
        span = known if known and not known.first else Span(kind, key)
        if kind == "turn":
            session.turn = span
        else:
            self._set_agent_parent(span, event, session)
        if known and known is not span:
            span.repeat = span.parent is None or _root(known) is _root(span)
        return self._remember(span)

    def _set_agent_parent(self, agent: Span, event: Any, session: SessionSpan) -> None:
        above = None if event.parent_agent_id == event.agent_id else event.parent_agent_id
        parent = self._parent_of(event, above, session)
        if parent and agent in parent.lineage():
            parent.parent = agent.parent  # They name each other, so neither holds the other.
            return
        agent.parent = parent
        if isinstance(event, e.BeforeSubAgentExecution):
            latest = islice(reversed(self._open), _MAX_SEARCHED)
            beside = (span for span in latest if span.parent is parent)
            calls = (span for span in beside if span.key[:2] == ("tool", event.session_id))
            agent.parent = spawner(event, calls) or parent

    def _parent_of(self, event: Event, agent_id: str | None, session: SessionSpan) -> Span | None:
        """Return the sub-agent or else the turn that `event` happened in."""
        agent = self._known(("agent", event.session_id, agent_id)) if agent_id else None
        if agent and agent.first:
            return agent
        turn = session.turn
        if not event.turn_id:
            turn = turn if turn in self._open else None
        elif turn is None or turn.key[2] != event.turn_id:
            key = "turn", event.session_id, event.turn_id
            latest = turn if event.agent_id else None  # Codex gives a sub-agent its own turn id.
            turn = self._known(key) or latest or self._remember(Span("turn", key))
        if not agent_id:
            return turn
        if agent and agent.parent is turn:
            return agent
        return self._remember(Span("agent", ("agent", event.session_id, agent_id), turn))

    def _known(self, key: Key) -> Span | None:
        return self._parents.get(key) or self._open.by_key.get(key, [None])[-1]

    def _remember(self, span: Span) -> Span:
        self._parents[span.key] = span
        self._parents.move_to_end(span.key)
        if len(self._parents) > MAX_PARENTS:
            self._parents.popitem(last=False)
        return span

    def _add_bounded(self, index: _Index, span: Span) -> None:
        index.add(span)
        if len(index) > self._limit:
            self._ended.append(index.remove(next(iter(index))))

    def _release(self, span: Span) -> None:
        if span in self._held:
            del self._held[span]
            self._ended.append(span)


def _is_noticed_late(event: Event) -> bool:
    """An end that no host reported has the time at which we noticed, which may be days later."""
    return getattr(event, "status", "unknown") in ("unknown", "interrupted")


def _root(span: Span) -> Span:
    return list(span.lineage())[-1]
