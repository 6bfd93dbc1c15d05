"""A session's latest model calls, from which `status` tells how full its context is."""

import sqlite3
from collections.abc import Iterator

from observers.events import Event
from observers.journal.bodies import decode_event

_LATEST_ENTRIES = 2000
_SELECT = f"""SELECT event, CAST(body AS BLOB) FROM entries WHERE id IN (
    SELECT id FROM entries WHERE session = ? ORDER BY time DESC LIMIT {_LATEST_ENTRIES})
    AND event IN ('AfterModelCall', 'AfterCompaction') ORDER BY time DESC, id DESC"""


def latest_calls(connection: sqlite3.Connection, session: str) -> Iterator[Event]:
    """Return the model calls and the compactions among its latest entries, newest first."""
    rows = connection.execute(_SELECT, [session]).fetchall()
    return filter(None, (decode_event(name, body) for name, body in rows))
