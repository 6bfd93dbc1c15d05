"""An entry as a row of the table `entries`."""

import sqlite3
from collections.abc import Sequence
from functools import cache
from itertools import chain

import msgspec
from msgspec.structs import astuple, replace

from observers.config import Content
from observers.events import Event
from observers.journal.content import trim_record, trimmed_fields
from observers.journal.database import microseconds
from observers.journal.entries import Entry, Seen
from observers.util.values import rfc3339

_INSERT = "INSERT INTO entries (uid, time, stored, event, record, project, session, skills, body)"
_VALUES = "(?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT))"
_encode = msgspec.json.Encoder().encode


class Row(msgspec.Struct, array_like=True, gc=False):
    uid: str
    time: int
    stored: int
    event: str | None
    record: str | None
    project: str | None
    session: str | None
    skills: str
    body: bytes


def row_of(entry: Entry, content: Content, now: int) -> Row:
    """Return what is stored of a redacted entry under a `content` setting."""
    if isinstance(entry, Seen):
        e = entry.event
        when, skills, name = microseconds(e.timestamp), joined(entry.skills), type(e).__name__
        whole = _json_form(type(e))(*astuple(e))
        body = _encode(replace(whole, timestamp=rfc3339(e.timestamp), **trimmed_fields(e, content)))
        return Row(e.event_id, when, now, name, None, e.project, e.session_id, skills, body)
    r = trim_record(entry, content)
    when, skills = microseconds(r.timestamp), joined([f"{r.scope}:{r.skill}"])
    uid, body = f"record:{r.record_id}", _encode(r.to_dict())
    return Row(uid, when, now, None, r.kind, r.project, r.session_id, skills, body)


@cache
def _json_form(kind: type[Event]) -> type[msgspec.Struct]:
    """Return a struct that encodes as `Event.to_dict` does: with its name, and every field."""
    return msgspec.defstruct(kind.__name__, kind.__struct_fields__, tag=True, tag_field="event")


def insert(connection: sqlite3.Connection, rows: Sequence[Row], on_conflict: str) -> None:
    """Add rows, many in a statement.

    Each statement gives up the GIL, which a busy host keeps for 5 ms, and saves the pages that it
    changes in case a trigger fails.
    """
    done = 0
    most = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(Row.__struct_fields__)
    for size in (2000, 500, 100, 10, 1):
        while min(len(rows) - done, most) >= size:
            values = chain.from_iterable(map(astuple, rows[done : done + size]))
            connection.execute(_statement(size, on_conflict), list(values))
            done += size


@cache
def _statement(size: int, on_conflict: str) -> str:
    return f"{_INSERT} VALUES {', '.join([_VALUES] * size)} ON CONFLICT (uid) DO {on_conflict}"


def joined(labels: Sequence[str]) -> str:
    return "\n" + "\n".join(labels) + "\n"
