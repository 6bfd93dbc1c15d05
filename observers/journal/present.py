"""The little of the journal that says what sessions are doing now, however large it is."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import msgspec

from observers import events
from observers.events import Event
from observers.journal import additions, database
from observers.journal.entries import IMPORTED

_LATEST_ENTRIES = 2000
_LIVE = f"event IS NOT NULL AND session IS NOT NULL AND NOT instr(skills, '\n{IMPORTED}\n')"
_TURNS = "'BeforeConversationTurn', 'AfterConversationTurn'"
_LASTING = """'SessionStart', 'SessionRestore', 'SessionEnd', 'AppCrash', 'PermissionRequested',
    'PermissionResolved', 'BeforeSubAgentExecution', 'AfterSubAgentExecution'"""
# An end comes after its start, so each of these has the end of every start that it has.
_TAILS = " UNION ".join(
    f"""SELECT * FROM (SELECT id FROM entries WHERE session = ?1 AND event {kinds}
    ORDER BY time DESC, id DESC LIMIT {most})"""
    for kinds, most in (("NOT NULL", 100), (f"IN ({_LASTING})", 100), (f"IN ({_TURNS})", 2))
)
# A call whose entry was pruned has only the price that was stored for it.
_COST = """SELECT sum(cost), total(partial OR (is_call AND counted AND cost IS NULL)) FROM (
    SELECT is_call, json_extract(figures, '$.partial') AS partial,
        coalesce(json_extract(figures, '$.input_tokens'), json_extract(figures, '$.output_tokens'))
            IS NOT NULL AS counted,
        CASE WHEN is_call THEN coalesce(json_extract(body, '$.cost_usd'), cost) END AS cost
    FROM usage LEFT JOIN entries USING (uid) WHERE usage.session = ? LIMIT -1)"""


def heard_since(connection: sqlite3.Connection, since: datetime) -> set[str]:
    """Return the sessions of the latest entries, but for older and imported ones."""
    select = f"""SELECT DISTINCT +session FROM (SELECT session, event, skills FROM entries
        WHERE time >= ? ORDER BY time DESC LIMIT {_LATEST_ENTRIES}) WHERE {_LIVE}"""
    return {name for (name,) in connection.execute(select, [database.microseconds(since)])}


def ended_since(connection: sqlite3.Connection, since: datetime) -> set[str]:
    """Return the sessions that were seen to end. This reads every entry since then."""
    select = f"""SELECT session FROM entries INDEXED BY by_time
        WHERE time >= ? AND event IN ('SessionEnd', 'AppCrash') AND {_LIVE}"""
    return {name for (name,) in connection.execute(select, [database.microseconds(since)])}


def mark(connection: sqlite3.Connection, session: str) -> object:
    """Return a value that changes whenever a session's entries do."""
    select = "SELECT count(*), max(id) FROM entries WHERE session = ?"
    return connection.execute(select, [session]).fetchall()


def tail(connection: sqlite3.Connection, session: str) -> Iterator[Event]:
    """Yield, oldest first, a session's latest events and the earlier ones that may still hold."""
    select = f"SELECT event, CAST(body AS BLOB) FROM entries WHERE id IN ({_TAILS})"
    for name, body in connection.execute(f"{select} ORDER BY time, id", [session]).fetchall():
        with suppress(AttributeError, msgspec.DecodeError, RecursionError):
            yield msgspec.json.decode(body, type=getattr(events, name))


def cost(connection: sqlite3.Connection, session: str) -> tuple[float | None, bool]:
    """Return the known cost of a session's model calls, and whether that is all of it."""
    if not additions.state(connection)[0]:  # It could not be upgraded, as on a full disk.
        return None, False
    [(known, missing)] = connection.execute(_COST, [session]).fetchall()
    return known if known is None else round(known, 10), not missing
