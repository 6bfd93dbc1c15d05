"""The rows of the page's waterfall: each span and each other entry, under what it is part of."""

from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec

from observers import events as e
from observers.events import Event
from observers.events.meaning import longest_outcome_text, target_of
from observers.events.taxonomy import CONTENT_FIELDS
from observers.journal.entries import Record
from observers.journal.reader import labels_in
from observers.report import formats
from observers.report.formats import brief, iso
from observers.report.page_text import readable, readable_json
from observers.report.page_time import Days
from observers.report.permissions import verdict_of
from observers.spans import Span
from observers.spans.tree import SPAN_EVENTS
from observers.util.values import cut

#: Of a larger selection the page shows the latest rows, so that a browser can still open it.
MAX_ROWS = 50_000
MAX_CHARS = 4000
MAX_ITEMS = 100
_CUT_HINT = "; `observers log --json` prints them"

# The fields that sum up an event which is not part of a span.
_NOTE_FIELDS = ("tool_name", "name", "model", "decision", "quality_score", "error", "reason")
# This skill watches unloads only to end its chains, which is nothing that the agent did.
_HOUSEKEEPING = "\nsystem:error-chains\n"
_LONG_FIELDS = CONTENT_FIELDS | {"data", "tools", "tags", "reason"}


class TimelineRow(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A row, as the page's script reads it. Times are milliseconds, and `start` is since 1970."""

    #: `session`, a kind of span, `wait`, `event` or `record`.
    kind: str
    name: str
    start: float
    note: str = ""
    duration: float | None = None
    status: str = "ok"
    cost: float | None = None
    session: str | None = None
    #: The index of its parent row.
    parent: int | None = None
    #: The time of its first event, as a summary writes it.
    stamp: str = ""
    events: list[str] = []
    #: The ids of `events`, in the same order.
    ids: list[str] = []
    skills: list[str] = []
    details: dict[str, Any] = {}


class Timeline:
    def __init__(self) -> None:
        #: Each row, with the span that it shows or that its event happened in.
        self._rows: deque[tuple[TimelineRow, Span | None]] = deque(maxlen=MAX_ROWS)
        self.added = 0
        self.days = Days()

    @property
    def kept(self) -> int:
        return len(self._rows)

    def add_span(self, span: Span, cost: float | None) -> None:
        self.days.add(span.end, cost)
        last, took = span.last, span.duration_ms
        parts = [part for part in (span.start, span.error, span.end) if part]
        details = {name: value for part in parts for name, value in _fields(part).items()}
        # A page holds up to `MAX_ROWS` calls, and so does not repeat their texts.
        if "output" in details and details["output"] in longest_outcome_text(last)[0]:
            del details["output"]
        # A host's duration leaves out the wait for permission, which came before the work.
        start = _ms(parts[0]) if took is None else _ms(last) - took
        start = max(start, _ms(span.start)) if span.start else start
        name, note = _describe(span.kind, details)
        row = TimelineRow(
            kind=span.kind,
            name=name,
            note=_one_line(note),
            start=round(start, 3),
            duration=None if took is None else round(took, 3),
            status=span.status,
            cost=cost,
            stamp=iso(span.first.timestamp),
            events=[type(part).__name__ for part in parts],
            ids=[part.event_id for part in parts],
            details=details,
        )
        self._add(row, span.note, last.session_id, span)

    def add_event(self, event: Event, skills: str, span: Span | None) -> None:
        """Add an event, with the span that the tree gave for it."""
        if span and type(event) in SPAN_EVENTS:
            span.note = (span.note or "") + skills
        elif not (isinstance(event, e.BeforeSkillUnload) and skills == _HOUSEKEEPING):
            details, name = _fields(event), type(event).__name__
            note = " · ".join(str(details[key]) for key in _NOTE_FIELDS if key in details)
            note = event.path if isinstance(event, e.AfterFileEdit) else note
            row = TimelineRow(
                kind="event",
                name=name,
                note=_one_line(note),
                start=_ms(event),
                status=_status(event),
                stamp=details["timestamp"],
                events=[name],
                ids=[event.event_id],
                details=details,
            )
            self._add(row, skills, event.session_id, span)

    def add_record(self, record: Record, skills: str, turn: Span | None) -> None:
        details = {"record": record.kind, "skill": record.skill, "event_id": record.event_id}
        facts = ((key, value) for key, value in record.data.items() if value is not None)
        pairs = (f"{key}={value}" for key, value in facts if not key.endswith(("_id", "_ids")))
        row = TimelineRow(
            kind="record",
            name=f"{record.skill}: {record.kind}",
            note=_one_line(" ".join(pairs)),
            stamp=iso(record.timestamp),
            start=_ms(record),
            status="error" if record.kind in ("failure", "dropped") else "ok",
            details={**details, "timestamp": iso(record.timestamp), "data": record.data},
        )
        self._add(row, skills, record.session_id, turn)

    def rows(self, totals: list[dict[str, Any]]) -> list[TimelineRow]:
        """Return the rows in the order of the tree: each one, then what it holds, by time.

        `totals` are the summary's sessions.
        """
        of_span = {span: row for row, span in self._rows if row.kind == (span and span.kind)}
        of_event = {(row.session, name): span for row, span in self._rows for name in row.ids}
        known = {session["session_id"]: _session(session) for session in totals}
        sessions: dict[str | None, TimelineRow] = {}
        children: defaultdict[int, list[TimelineRow]] = defaultdict(list)
        for row, span in sorted(self._rows, key=lambda item: item[0].start):
            if row.session not in sessions:
                name = readable(row.session or "No session")
                bare = TimelineRow(kind="session", name=name, start=row.start, session=row.session)
                sessions[row.session] = known.get(row.session, bare)
            session = sessions[row.session]
            if row.kind == "record":
                span = of_event.get((row.session, row.details["event_id"]), span)
                if session.duration is not None:
                    row.start = min(row.start, session.start + session.duration)
            elif span and row.events == ["PermissionRequested"]:
                _show_wait(row, span)
            lineage = map(of_span.get, span.lineage()) if span else ()
            ancestors = (ancestor for ancestor in lineage if ancestor and ancestor is not row)
            children[id(next(ancestors, session))].append(row)
        return list(_flatten(list(sessions.values()), children))

    def _add(self, row: TimelineRow, skills: str, session: str | None, span: Span | None) -> None:
        row.session, row.name = session, readable(row.name)
        row.skills = sorted(set(filter(None, labels_in(skills))))
        for name in row.details.keys() & _LONG_FIELDS:
            row.details[name] = cut(row.details[name], MAX_CHARS, MAX_ITEMS, _CUT_HINT)
        row.details = readable_json(row.details)
        self._rows.append((row, span))
        self.added += 1


def _session(totals: dict[str, Any]) -> TimelineRow:
    cost = formats.cost(totals) if totals["model_calls"] or totals["input_tokens"] else None
    where = totals["project"] and formats.project_label(totals["project"], totals["branch"])
    keys = ("prompt", "host", "project", "branch", "session_id", "turns", "tool_calls")
    details = {key: totals[key] for key in keys} | {"cost": cost}
    details["waiting"] = totals["waiting_ms"] and formats.duration(totals["waiting_ms"])
    return TimelineRow(
        kind="session",
        name=_one_line(totals["prompt"]) or readable(totals["session_id"]),
        note=_one_line(" · ".join(filter(None, (totals["host"], where, cost)))),
        start=round(datetime.fromisoformat(totals["first"]).timestamp() * 1000, 3),
        duration=totals["duration_ms"],
        session=totals["session_id"],
        details=readable_json({key: value for key, value in details.items() if value}),
    )


def _show_wait(request: TimelineRow, span: Span) -> None:
    """Give a request for permission the length of the wait for its answer, if that is known."""
    wait = next((wait for wait in span.waits if wait.asked.event_id in request.ids), None)
    took = span.length_of(wait) if wait else None
    if wait is None or not took:
        return
    end, answer = list(span.lineage())[-1].end, wait.answered
    # If the answer and the turn's end were both inferred from a later event, the wait is unknown.
    if not (
        end and answer and end.inferred and answer.inferred and end.timestamp == answer.timestamp
    ):
        request.kind, request.name, request.duration = "wait", "Waiting for you", round(took, 3)


def _one_line(text: object) -> str:
    return brief(readable(str(text or "")[:2000]), 200)


def _flatten(
    roots: list[TimelineRow], children: dict[int, list[TimelineRow]]
) -> Iterator[TimelineRow]:
    pending: list[tuple[TimelineRow, int | None]] = [(root, None) for root in reversed(roots)]
    number = 0
    while pending:
        row, parent = pending.pop()
        row.parent = parent
        pending += [(inner, number) for inner in reversed(children.get(id(row), ()))]
        number += 1
        yield row


def _describe(kind: str, fields: dict[str, Any]) -> tuple[str, object]:
    if kind == "tool":
        call = fields.get("arguments", {}), fields.get("command"), fields.get("paths", ())
        return fields.get("tool_name", ""), target_of(*call)
    if kind == "model":
        tokens = ((fields.get(f"{way}put_tokens"), way) for way in ("in", "out"))
        return fields.get("model", ""), ", ".join(f"{n:,} {way}" for n, way in tokens if n)
    if kind == "compaction":
        sizes = (f"{fields[key]:,}" for key in ("tokens_before", "tokens_after") if key in fields)
        return "Compaction", f"{fields.get('trigger', '')} {' to '.join(sizes)}"
    name = "Agent's turn" if fields.get("origin") == "agent" else "Turn"
    return fields.get("name", name), fields.get("prompt")


def _status(event: Event) -> str:
    if isinstance(event, e.AgentError | e.AppCrash):
        return "error"
    if isinstance(event, e.PermissionResolved) and verdict_of(event.decision) == "denied":
        return "denied"
    return getattr(event, "status", "ok")


def _fields(event: Event) -> dict[str, Any]:
    """Return the fields that are not empty."""
    fields = {**msgspec.structs.asdict(event), "timestamp": iso(event.timestamp)}
    return {k: v for k, v in fields.items() if v or type(v) in (int, float)}


def _ms(entry: Event | Record) -> float:
    return round(entry.timestamp.timestamp() * 1000, 3)
