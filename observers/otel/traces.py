"""From events to spans. A turn is a trace, with its model calls, tools and sub-agents below it.

Ids are hashes of the events' own, so the same events give the same spans in any process: live,
after a restart, or from the journal.
"""

import hashlib
from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from observers import events as e
from observers.events import Event
from observers.otel import conventions
from observers.otel.conventions import SUB_AGENT, TOOL, TURN, Attributes, Moment, Operation, Span

MAX_OPEN = 2000
MAX_MOMENTS = 128
_MAX_FAILED = 128
# How long, in the events' own time, a failed tool's span waits for its `ToolError`.
_ERROR_PATIENCE = 10**9
#: The kinds of tool that may start a sub-agent.
_SPAWNING = ("agent", "skill", "other", None)
_ASKED = "gen_ai.request.model"
_EPOCH = datetime.fromtimestamp(0, UTC)


class _Place(NamedTuple):
    """A span that others lie below. It may have ended, or have begun in another process."""

    trace_id: int
    span_id: int


class _Open(NamedTuple):
    key: Hashable
    span: Span
    parent: _Place | None
    began: Event


class Traces:
    """Takes events in order, and passes each span to `send` when it ends. Not thread-safe.

    At most `MAX_OPEN` spans are open. Past that, the oldest is ended with the status `unknown`.
    """

    def __init__(self, send: Callable[[Span], object], *, content: bool) -> None:
        self._send = send
        self.content = content
        #: By span id, oldest first.
        self._open: dict[int, _Open] = {}
        self._by_key: dict[Hashable, list[_Open]] = {}
        #: The latest turns and sub-agents, open or not: a sub-agent may outlive its turn.
        self._places: dict[Hashable, _Place] = {}
        self._failed: dict[Hashable, Span] = {}
        #: The open tool calls that have a sub-agent below them, and when their first one began.
        self._spawned: dict[int, int] = {}
        self._now = 0

    def feed(self, event: Event) -> None:
        time = _nanoseconds(event.timestamp)
        self._now = max(self._now, time)
        operation = conventions.OPERATIONS.get(type(event))
        if isinstance(event, e.ToolError):
            self._name_error(event)
        elif operation is None:
            if isinstance(event, conventions.MOMENTS):
                self._note(event, time)
        elif isinstance(event, operation.before):
            self._begin(operation, event, time)
        else:
            self._end(operation, event, time)
        for key, span in list(self._failed.items()):
            if time - span.end < _ERROR_PATIENCE and len(self._failed) <= _MAX_FAILED:
                break
            self._send(self._failed.pop(key))

    def settle(self) -> None:
        """Stop waiting for the `ToolError` of calls that failed."""
        while self._failed:
            self._send(self._failed.popitem()[1])

    def finish(self) -> None:
        """End all that is open at the time of the latest event, with the status `unknown`."""
        self.settle()
        for opened in reversed(list(self._open.values())):
            self._abandon(opened)

    def _begin(self, operation: Operation, event: Event, time: int) -> None:
        opened = self._make(operation, event, time)
        if opened.span.span_id in self._open:
            return  # The same event, twice.
        self._open[opened.span.span_id] = opened
        self._by_key.setdefault(opened.key, []).append(opened)
        if len(self._open) > MAX_OPEN:
            self._abandon(next(iter(self._open.values())))

    def _end(self, operation: Operation, event: Event, time: int) -> None:
        spawned = None
        if waiting := self._by_key.get(_key(operation, event)):
            spawned = self._spawned.get(waiting[0].span.span_id)
            opened = self._take(waiting[0])
        else:
            opened = self._make(operation, event, time)
        span = opened.span
        if operation not in (TURN, SUB_AGENT) and spawned is None:
            # The journal may have only the second event of the pair.
            span.span_id = _hash(64, event.event_id)
            span.trace_id = span.trace_id if opened.parent else _hash(128, event.event_id)
        asked = span.facts.get(_ASKED)
        span.facts |= conventions.facts(event)
        if asked is not None and asked != span.facts[_ASKED]:
            span.facts |= {_ASKED: asked, "gen_ai.response.model": span.facts[_ASKED]}
        span.content |= self._content(event)
        duration = getattr(event, "duration_ms", None)
        if duration is not None and 0 <= duration * 1e6 <= time:
            measured = time - round(duration * 1e6)
            # An agent's span covers what it did. A call's leaves out the wait for permission.
            span.start = min(span.start, measured) if operation in (TURN, SUB_AGENT) else measured
        span.start, span.end = min(span.start, spawned or time, time), time
        status = getattr(event, "status", None)
        if status in ("error", "denied"):
            span.facts["error.type"] = "denied" if status == "denied" else _error_type(span)
        if opened.parent and (above := self._open.get(opened.parent.span_id)):
            above.span.start = min(above.span.start, span.start)
        if operation is TOOL and status == "error" and opened.key not in self._failed:
            self._failed[opened.key] = span
        else:
            self._send(span)

    def _make(self, operation: Operation, event: Event, time: int) -> _Open:
        key, session = _key(operation, event), event.session_id
        parent = None if operation is TURN else self._parent(event)
        if isinstance(event, e.BeforeSubAgentExecution) and (call := self._spawner(event, parent)):
            parent = _Place(call.trace_id, call.span_id)
            self._spawned.setdefault(call.span_id, time)
        name: tuple[object, ...] = (event.event_id,)
        if operation in (TURN, SUB_AGENT) and session and getattr(event, operation.pairing):
            # What lies below can then work out its parent from its own fields.
            shared = (session, event.turn_id, event.agent_id if operation is SUB_AGENT else None)
            known = self._places.get(key)
            reused = known and (parent is None or parent.trace_id == known.trace_id)
            name = name if reused else shared
        span = self._span(event, time, name, parent)
        if operation in (TURN, SUB_AGENT):
            place = _Place(span.trace_id, span.span_id)
            self._remember(key, place)
            if operation is TURN:
                self._remember(("latest", session), place)
        return _Open(key, span, parent, event)

    def _spawner(self, agent: e.BeforeSubAgentExecution, parent: _Place | None) -> Span | None:
        """Return the open call of its turn that fits `agent` best, or `None` at a tie.

        No event says which call started a sub-agent.
        """
        place = parent, agent.session_id, agent.turn_id
        fits: dict[tuple[bool, ...], list[Span]] = {}
        for opened in self._open.values():
            call = opened.began
            beside = (opened.parent, call.session_id, call.turn_id) == place
            if beside and isinstance(call, e.BeforeToolExecution) and call.tool_kind in _SPAWNING:
                said = (call.tool_name, *call.arguments.values())
                signs = (
                    bool(agent.prompt) and agent.prompt in said,
                    agent.name in said,
                    call.tool_kind == "agent",
                )
                fits.setdefault(signs, []).append(opened.span)
        best = fits[max(fits)] if fits else []
        return best[0] if len(best) == 1 else None

    def _span(
        self, event: Event, time: int, name: tuple[object, ...], parent: _Place | None
    ) -> Span:
        return Span(
            name=conventions.span_name(event),
            trace_id=parent.trace_id if parent else _hash(128, *name),
            span_id=_hash(64, *name),
            parent_id=parent.span_id if parent else None,
            start=time,
            end=time,
            facts=conventions.facts(event),
            content=self._content(event),
        )

    def _parent(self, event: Event) -> _Place | None:
        """Return the sub-agent or else the turn that `event` happened in."""
        session, turn_id = event.session_id, event.turn_id
        agent_id = getattr(event, "parent_agent_id", event.agent_id)
        if agent_id and (agent := self._places.get((SUB_AGENT, session, agent_id))):
            return agent
        latest = self._places.get(("latest", session))
        if not turn_id:
            return latest if latest and latest.span_id in self._open else None
        if turn := self._places.get((TURN, session, turn_id)):
            return turn
        if latest and event.agent_id:
            return latest  # Codex gives a sub-agent a turn id of its own.
        shared = (session, turn_id, None)
        return _Place(_hash(128, *shared), _hash(64, *shared)) if session else None

    def _note(self, event: Event, time: int) -> None:
        calls = self._by_key.get(_key(TOOL, event)) if hasattr(event, "tool_name") else None
        parent = self._parent(event)
        holder = calls[0] if calls else parent and self._open.get(parent.span_id)
        if holder and len(holder.span.moments) < MAX_MOMENTS:
            own = dict(conventions.facts(event).items() - holder.span.facts.items())
            moment = Moment(type(event).__name__, time, own, self._content(event))
            holder.span.moments.append(moment)
        elif isinstance(event, e.AgentError | e.AppCrash):
            span = self._span(event, time, (event.event_id,), parent)
            span.facts.setdefault("error.type", "_OTHER")
            self._send(span)

    def _name_error(self, event: e.ToolError) -> None:
        if span := self._failed.pop(_key(TOOL, event), None):
            span.facts["error.type"] = conventions.facts(event).get("error.type", "_OTHER")
            span.content |= self._content(event)
            self._send(span)

    def _abandon(self, opened: _Open) -> None:
        span = self._take(opened).span
        span.end = self._now
        span.facts |= {"observers.status": "unknown", "observers.inferred": True}
        self._send(span)

    def _take(self, opened: _Open) -> _Open:
        del self._open[opened.span.span_id]
        self._spawned.pop(opened.span.span_id, None)
        self._by_key[opened.key].remove(opened)
        if not self._by_key[opened.key]:
            del self._by_key[opened.key]
        return opened

    def _remember(self, key: Hashable, place: _Place) -> None:
        self._places.pop(key, None)
        self._places[key] = place
        if len(self._places) > 4 * MAX_OPEN:
            del self._places[next(iter(self._places))]

    def _content(self, event: Event) -> Attributes:
        return conventions.content(event) if self.content else {}


def _key(operation: Operation, event: Event) -> Hashable:
    """Return what the two events of a pair share. Calls without an id pair up in order."""
    shared = getattr(event, operation.pairing, None)
    if shared is None and operation is not TURN:
        shared = event.agent_id, getattr(event, operation.subject, None)
    return operation, event.session_id, shared


def _error_type(span: Span) -> str:
    """Return the type of the last error within a span, or the conventions' word for unknown."""
    named = [moment.facts["error.type"] for moment in span.moments if "error.type" in moment.facts]
    return str(named[-1]) if named else "_OTHER"


def _hash(bits: int, *parts: object) -> int:
    digest = hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=bits // 8).digest()
    return int.from_bytes(digest) or 1


def _nanoseconds(moment: datetime) -> int:
    """Return a time as OTLP has it, which is unsigned."""
    return min(max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0), 2**63 - 1)
