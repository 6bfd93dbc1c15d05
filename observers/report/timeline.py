"""The rows of the page's waterfall: each span and each other entry, under what it is part of."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import msgspec

from observers import events as e
from observers.entries import Record
from observers.events import Event
from observers.events.taxonomy import CONTENT_FIELDS
from observers.report.formats import brief, iso
from observers.report.permissions import verdict_of
from observers.report.source import labels_in
from observers.report.spans import Span
from observers.report.system import target_of
from observers.util.values import cut

#: Of a larger selection the page shows the latest rows, so that a browser can still open it.
MAX_ROWS = 50_000
MAX_CHARS = 4000
MAX_ITEMS = 100

# For each event that is no part of a span: the fields that say, in a line, what happened.
_TOLD = ("tool_name", "name", "model", "decision", "quality_score", "error", "reason")
# This skill watches unloads only to end its chains, which is nothing that the agent did.
_HOUSEKEEPING = "\nsystem:error-chains\n"
_LONG = CONTENT_FIELDS | {"data", "tools", "tags", "reason"}
_Key = tuple[str, str | None, str | None]


class Row(msgspec.Struct, kw_only=True, omit_defaults=True):
    """As the page's script reads it. Times are milliseconds, and `start` is since 1970."""

    #: `session`, a kind of span, `event` or `record`.
    kind: str
    name: str
    start: float
    note: str = ""
    duration: float | None = None
    status: str = "ok"
    cost: float | None = None
    session: str | None = None
    #: The number of the row above it in the tree.
    parent: int | None = None
    events: list[str] = []
    skills: list[str] = []
    details: dict[str, Any] = {}


class Timeline:
    def __init__(self) -> None:
        #: Each row, what other rows know it by, and what it may be part of, the nearest first.
        self._rows: deque[tuple[Row, _Key | None, list[_Key]]] = deque(maxlen=MAX_ROWS)
        self.added = 0

    @property
    def kept(self) -> int:
        return len(self._rows)

    def add_span(self, span: Span, cost: float | None) -> None:
        last, took = span.last, span.duration_ms
        parts = [part for part in (span.start, span.error, span.end) if part]
        details = {name: value for part in parts for name, value in _fields(part).items()}
        # A host's figure leaves out the wait for permission, which came before the work did.
        start = _ms(parts[0]) if took is None else _ms(last) - took
        start = max(start, _ms(span.start)) if span.start else start
        name, note = _describe(span.kind, details)
        row = Row(
            kind=span.kind,
            name=name,
            note=brief(note, 200),
            start=round(start, 3),
            duration=None if took is None else round(took, 3),
            status=span.status,
            cost=cost,
            events=[type(part).__name__ for part in parts],
            details=details,
        )
        session = last.session_id
        if span.kind == "agent":
            above = _above(session, last.parent_agent_id, last.turn_id)
            self._add(row, span.skills, session, ("agent", session, last.agent_id), above)
        elif span.kind == "turn":
            above = _above(session, last.agent_id, None)[:-1]
            self._add(row, span.skills, session, ("turn", session, last.turn_id), above)
        else:
            above = _above(session, last.agent_id, last.turn_id)
            self._add(row, span.skills, session, None, above)

    def add_entry(self, entry: Event | Record, skills: str) -> None:
        """Add a record, or an event that is no part of a span."""
        if isinstance(entry, Record):
            details = {"record": entry.kind, "skill": entry.skill, "event_id": entry.event_id}
            facts = ((key, value) for key, value in entry.data.items() if value is not None)
            said = (f"{key}={value}" for key, value in facts if not key.endswith(("_id", "_ids")))
            row = Row(
                kind="record",
                name=f"{entry.skill}: {entry.kind}",
                note=brief(" ".join(said), 200),
                start=_ms(entry),
                status="error" if entry.kind in ("failure", "dropped") else "ok",
                details={**details, "timestamp": iso(entry.timestamp), "data": entry.data},
            )
            self._add(row, skills, entry.session_id, None, _above(entry.session_id, None, None))
        elif not (isinstance(entry, e.BeforeSkillUnload) and skills == _HOUSEKEEPING):
            details, name = _fields(entry), type(entry).__name__
            told = " · ".join(str(details[key]) for key in _TOLD if key in details)
            told = entry.path if isinstance(entry, e.AfterFileEdit) else told
            row = Row(
                kind="event",
                name=name,
                note=brief(told, 200),
                start=_ms(entry),
                status=_status(entry),
                events=[name],
                details=details,
            )
            above = _above(entry.session_id, entry.agent_id, entry.turn_id)
            self._add(row, skills, entry.session_id, None, above)

    def rows(self) -> list[Row]:
        """Return the rows in the order of the tree: each one, then what it holds, by time."""
        by_time = sorted(self._rows, key=lambda item: (item[0].start, item[1] is None))
        sessions: dict[str | None, Row] = {}
        # Hosts may reuse an id: it means the latest to have begun, or else the first to come.
        begun = {key: row for row, key, _ in reversed(by_time) if key and key[2] is not None}
        held: defaultdict[int, list[Row]] = defaultdict(list)
        for row, key, above in by_time:
            if row.session not in sessions:
                name = row.session or "No session"
                sessions[row.session] = Row(
                    kind="session", name=name, start=row.start, session=row.session
                )
            holders = (begun[k] for k in above if k in begun and _holds(begun[k], row, k, key))
            held[id(next(holders, sessions[row.session]))].append(row)
            if key:
                begun[key] = row
                if key[0] == "turn" and not above:
                    begun["turn", row.session, None] = row
        return list(_flatten(list(sessions.values()), held))

    def _add(
        self, row: Row, skills: str, session: str | None, key: _Key | None, above: list[_Key]
    ) -> None:
        row.session = session
        row.skills = sorted(set(filter(None, labels_in(skills))))
        for name in row.details.keys() & _LONG:
            row.details[name] = cut(row.details[name], MAX_CHARS, MAX_ITEMS)
        self._rows.append((row, key, above))
        self.added += 1


def _above(session: str | None, agent: str | None, turn: str | None) -> list[_Key]:
    agents: list[_Key] = [("agent", session, agent)] if agent else []
    return [*agents, ("turn", session, turn)]


def _holds(holder: Row, row: Row, by: _Key, own: _Key | None) -> bool:
    """`by` is the key that led to `holder`, and `own` is that of a row which may hold others."""
    if own is not None and holder.start >= row.start:
        # Ids alone could make a ring. So the earlier holds the later, and at a tie a turn does.
        return holder.start == row.start and (holder.kind, row.kind) == ("turn", "agent")
    # With no id to go by, a turn holds what happens while it lasts.
    over = holder.duration is not None and row.start > holder.start + holder.duration
    return by[2] is not None or not over


def _flatten(roots: list[Row], held: dict[int, list[Row]]) -> Iterator[Row]:
    pending: list[tuple[Row, int | None]] = [(root, None) for root in reversed(roots)]
    number = 0
    while pending:
        row, parent = pending.pop()
        row.parent = parent
        pending += [(inner, number) for inner in reversed(held.get(id(row), ()))]
        number += 1
        yield row


def _describe(kind: str, fields: dict[str, Any]) -> tuple[str, object]:
    if kind == "tool":
        return fields.get("tool_name", ""), target_of(fields.get("arguments", {}))
    if kind == "model":
        tokens = ((fields.get(f"{way}put_tokens"), way) for way in ("in", "out"))
        return fields.get("model", ""), ", ".join(f"{n:,} {way}" for n, way in tokens if n)
    if kind == "compaction":
        sizes = (f"{fields[key]:,}" for key in ("tokens_before", "tokens_after") if key in fields)
        return "Compaction", f"{fields.get('trigger', '')} {' to '.join(sizes)}"
    return fields.get("name", "Turn"), fields.get("prompt")


def _status(event: Event) -> str:
    if isinstance(event, e.AgentError | e.AppCrash):
        return "error"
    if isinstance(event, e.PermissionResolved) and verdict_of(event.decision) == "denied":
        return "denied"
    return getattr(event, "status", "ok")


def _fields(event: Event) -> dict[str, Any]:
    """Return the fields that say something."""
    fields = {**msgspec.structs.asdict(event), "timestamp": iso(event.timestamp)}
    return {k: v for k, v in fields.items() if v or type(v) in (int, float)}


def _ms(entry: Event | Record) -> float:
    return round(entry.timestamp.timestamp() * 1000, 3)
