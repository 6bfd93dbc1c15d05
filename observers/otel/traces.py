"""From the tree of spans to traces. A turn is a trace, with all that it holds.

Ids are hashes of the events' own, so the same events give the same spans in any process: live,
after a restart, or from the journal.
"""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from observers import events as e
from observers.events import Event
from observers.otel import conventions
from observers.otel.conventions import Attributes, Moment, OtlpSpan
from observers.spans import Span, Tree

MAX_OPEN = 2000
MAX_MOMENTS = 128
# How long, in the events' own time, a failed tool's span waits for its `ToolError`.
_TOOL_ERROR_TIMEOUT = timedelta(seconds=1)
_REQUEST_MODEL = "gen_ai.request.model"
_EPOCH = datetime.fromtimestamp(0, UTC)
_MAX_TIME = 2**63 - 1


class _Ids(NamedTuple):
    trace_id: int
    span_id: int
    parent_id: int | None


class _Note(msgspec.Struct):
    """Our data on a span of the tree. Its ids are fixed when they are first needed."""

    ids: _Ids | None = None
    #: When the earliest of the spans below it began.
    earliest: int = _MAX_TIME
    moments: list[Moment] = []
    #: Whether a model call below it has carried token counts.
    counted_below: bool = False


class Traces:
    """Takes events in order, and passes each span to `send` when it ends. Not thread-safe.

    At most `MAX_OPEN` spans are open. Past that, the oldest is ended with the status `unknown`.
    """

    def __init__(
        self, send: Callable[[OtlpSpan], object], *, content: bool, identity: bool = False
    ) -> None:
        self._send = send
        self.content, self.identity = content, identity
        self._tree = Tree(MAX_OPEN)
        self._now = _EPOCH

    def feed(self, event: Event) -> None:
        self._now = max(self._now, event.timestamp)
        span = self._tree.add(event)
        if isinstance(event, conventions.MOMENTS):
            self._add_moment(event, _exported(span))
        elif span and span.kind == "agent" and event is span.first:
            _ids(span)  # The call that started it may end first, and must keep the id it has now.
            _extend_parent(span, _nanoseconds(event.timestamp))
        self._tree.release_failed(max(event.timestamp, _EPOCH) - _TOOL_ERROR_TIMEOUT)
        self._send_ended()

    def flush_failed_calls(self) -> None:
        """Send the spans of failed tool calls now, without waiting for their `ToolError`."""
        self._tree.release_failed()
        self._send_ended()

    def finish(self) -> None:
        """End all that is open at the time of the latest event, with the status `unknown`."""
        self._tree.finish()
        self._send_ended()

    def _send_ended(self) -> None:
        for span in self._tree.ended():
            made = self._make(span.first, _ids(span))
            made.moments, span.note.moments = span.note.moments, []
            self._describe(made, span)
            self._time(made, span)
            _deduplicate_usage(made, span)
            self._send(made)

    def _make(self, event: Event, ids: _Ids) -> OtlpSpan:
        time = _nanoseconds(event.timestamp)
        name, facts = conventions.span_name(event), conventions.facts(event)
        session = self._tree.sessions.get(event.session_id) if self.identity else None
        if session:
            facts |= conventions.identity(session.start)
        return OtlpSpan(name, *ids, time, time, facts, self._content(event))

    def _describe(self, made: OtlpSpan, span: Span) -> None:
        asked = made.facts.get(_REQUEST_MODEL)
        for event in (span.end, span.error):
            if event and event is not span.first:
                made.facts |= conventions.facts(event)
                made.content |= self._content(event)
        made.facts |= conventions.secrets(span.first, span.end, span.error)
        if asked is not None and asked != made.facts[_REQUEST_MODEL]:
            made.facts |= {
                _REQUEST_MODEL: asked,
                "gen_ai.response.model": made.facts[_REQUEST_MODEL],
            }
        made.facts["observers.status"] = status = span.status
        if status == "unfinished":
            made.facts |= {"observers.status": "unknown", "observers.inferred": True}
        elif status in ("error", "denied"):
            made.facts.setdefault("error.type", status if status == "denied" else _error_type(made))

    def _time(self, made: OtlpSpan, span: Span) -> None:
        made.end = _nanoseconds(self._now if span.last is span.start else span.last.timestamp)
        took = span.duration_ms
        if took is not None:
            measured = max(made.end - round(took * 1e6), 0)
            # An agent's span covers what it did. A call's leaves out the wait for permission.
            made.start = min(made.start, measured) if span.kind in ("turn", "agent") else measured
        made.start = min(made.start, span.note.earliest, made.end)
        _extend_parent(span, made.start)

    def _add_moment(self, event: Event, span: Span | None) -> None:
        if span and self._tree.is_open(span) and len(_note(span).moments) < MAX_MOMENTS:
            own = dict(conventions.facts(event).items() - conventions.facts(span.start).items())
            time = _nanoseconds(event.timestamp)
            span.note.moments.append(Moment(type(event).__name__, time, own, self._content(event)))
        elif isinstance(event, e.AgentError | e.AppCrash):
            made = self._make(event, _ids_below(span, event.event_id))
            made.facts.setdefault("error.type", "_OTHER")
            self._send(made)

    def _content(self, event: Event) -> Attributes:
        return conventions.content(event) if self.content else {}


def _note(span: Span) -> _Note:
    note: _Note = span.note or _Note()
    span.note = note
    return note


def _exported(span: Span | None) -> Span | None:
    """Return `span` or the nearest above it that is sent, if only by another process."""
    while span and not (span.first or (span.kind == "turn" and span.key[1])):
        span = span.parent
    return span


def _deduplicate_usage(made: OtlpSpan, span: Span) -> None:
    """A turn's tokens repeat its model calls', so it has them only if none of those did.

    Otherwise they are renamed, so that no back end adds them up. The same is done if we missed its
    start, since another process may have sent its calls.
    """
    usage = [key for key in made.facts if key.startswith(conventions.USAGE)]
    if span.note.counted_below or (span.kind != "model" and span.start is None):
        for key in usage:
            made.facts[key.replace(conventions.USAGE, "observers.usage.")] = made.facts.pop(key)
    elif usage and span.kind == "model":
        for above in span.lineage():
            _note(above).counted_below = True


def _extend_parent(span: Span, start: int) -> None:
    if parent := _exported(span.parent):
        _note(parent).earliest = min(_note(parent).earliest, start)


def _ids(span: Span) -> _Ids:
    note = _note(span)
    if note.ids is None:
        kind, session, own = span.key
        name: tuple[object, ...]
        if kind not in ("turn", "agent"):
            # The journal may have only the second event of the pair.
            name = ((span.end or span.first).event_id,)
        elif session and own and isinstance(own, str) and not span.repeat:
            # What lies below can then work out its parent from its own fields.
            name = (session, own, None) if kind == "turn" else (session, span.first.turn_id, own)
        else:
            name = (span.first.event_id,)
        note.ids = _ids_below(_exported(span.parent), *name)
    return note.ids


def _ids_below(parent: Span | None, *name: object) -> _Ids:
    if parent is None:
        return _Ids(_hash(128, *name), _hash(64, *name), None)
    above = _ids(parent)
    return _Ids(above.trace_id, _hash(64, *name), above.span_id)


def _error_type(span: OtlpSpan) -> str:
    """Return the type of the last error within a span, or `_OTHER`, the conventions' default."""
    named = [moment.facts["error.type"] for moment in span.moments if "error.type" in moment.facts]
    return str(named[-1]) if named else "_OTHER"


def _hash(bits: int, *parts: object) -> int:
    digest = hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=bits // 8).digest()
    return int.from_bytes(digest) or 1


def _nanoseconds(moment: datetime) -> int:
    """Return a time as OTLP has it, which is unsigned."""
    return min(max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0), _MAX_TIME)
