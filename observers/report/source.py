"""The journal as a stream of typed entries, for reading a great many in little memory."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from observers import events
from observers.entries import Record
from observers.events import Event
from observers.journal import database
from observers.journal.reader import Query

_DECODERS = {kind.__name__: msgspec.json.Decoder(kind).decode for kind in events.ALL}
_decode_record = msgspec.json.Decoder(Record).decode


def read_entries(journal: Path, query: Query) -> Iterator[tuple[Event | Record | None, str]]:
    """Yield each entry, oldest first, with its skills as the journal joins them.

    An entry that this release cannot read is `None`.
    """
    condition, parameters = query.where()
    select = f"SELECT event, skills, CAST(body AS BLOB) FROM entries WHERE {condition}"
    with database.opened(journal) as connection:
        rows = connection.execute(f"{select} ORDER BY time, id", parameters) if connection else ()
        for name, skills, body in rows:
            entry: Event | Record | None
            try:
                entry = _DECODERS[name](body) if name else _decode_record(body)
            except (KeyError, msgspec.DecodeError, RecursionError):
                entry = None
            yield entry, skills


def latest_session(journal: Path, query: Query) -> str | None:
    """Return the session of the newest entry that fits `query` and has one."""
    condition, parameters = query.where()
    # The unary plus keeps SQLite on the index of times, where the first hit ends the search.
    select = f"SELECT session FROM entries WHERE {condition} AND +session IS NOT NULL"
    with database.opened(journal) as connection:
        newest = f"{select} ORDER BY time DESC, id DESC LIMIT 1"
        found = connection and connection.execute(newest, parameters).fetchone()
        return found[0] if found else None


def labels_in(skills: str) -> list[str]:
    """Return each `scope:name` in an entry's skills."""
    return skills[1:-1].split("\n")
