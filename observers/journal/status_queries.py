"""The queries for `status`. They read only recent entries, however large the journal is."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime

from observers.events import Event
from observers.journal.bodies import decode_event
from observers.journal.entries import IMPORTED, microseconds

_LATEST_ENTRIES = 2000
_LIVE = f"event IS NOT NULL AND session IS NOT NULL AND NOT instr(skills, '\n{IMPORTED}\n')"
_TURNS = "'BeforeConversationTurn', 'AfterConversationTurn'"
_STATE_CHANGES = """'SessionStart', 'SessionRestore', 'SessionEnd', 'AppCrash',
    'PermissionRequested', 'PermissionResolved', 'BeforeSubAgentExecution',
    'AfterSubAgentExecution'"""
# An end comes after its start, so each of these has the end of every start that it has.
_TAILS = " UNION ".join(
    f"""SELECT * FROM (SELECT id FROM entries WHERE session = ?1 AND event {kinds}
    ORDER BY time DESC, id DESC LIMIT {most})"""
    for kinds, most in (("NOT NULL", 100), (f"IN ({_STATE_CHANGES})", 100), (f"IN ({_TURNS})", 2))
)


def heard_since(connection: sqlite3.Connection, since: datetime) -> set[str]:
    """Return the sessions of the latest live events, from `since` on."""
    select = f"""SELECT DISTINCT +session FROM (SELECT session, event, skills FROM entries
        WHERE time >= ? ORDER BY time DESC LIMIT {_LATEST_ENTRIES}) WHERE {_LIVE}"""
    return {name for (name,) in connection.execute(select, [microseconds(since)])}


def ended_since(connection: sqlite3.Connection, since: datetime) -> set[str]:
    """Return the sessions that were seen to end. This reads every entry since then."""
    select = f"""SELECT session FROM entries INDEXED BY by_time
        WHERE time >= ? AND event IN ('SessionEnd', 'AppCrash') AND {_LIVE}"""
    return {name for (name,) in connection.execute(select, [microseconds(since)])}


def mark(connection: sqlite3.Connection, session: str) -> object:
    """Return a value that changes whenever a session's entries do."""
    select = "SELECT count(*), max(id) FROM entries WHERE session = ?"
    return connection.execute(select, [session]).fetchall()


def tail(connection: sqlite3.Connection, session: str) -> Iterator[Event]:
    """Return, oldest first, a session's latest events and the earlier ones that may still hold."""
    select = f"SELECT event, CAST(body AS BLOB) FROM entries WHERE id IN ({_TAILS})"
    rows = connection.execute(f"{select} ORDER BY time, id", [session]).fetchall()
    return filter(None, (decode_event(name, body) for name, body in rows))
