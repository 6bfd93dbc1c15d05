"""What reports have worked out from whole sessions, kept for the next report.

Triggers erase a tally when an entry of one of its sessions is added, changed or deleted. So a tally
is never out of date, and outlives nothing that was purged. It is read only under the `stamp` with
which it was made, which stands for its format too.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from observers.errors import ObserversError
from observers.journal import database
from observers.journal.reader import Query

#: How many entries make a part. A change to one of them costs the next report about 0.2 s.
PART_ENTRIES = 20_000
_WAIT_SECONDS = 0.5
_T = TypeVar("_T")


class ReportPart(NamedTuple):
    """Some sessions, the oldest first. `None` stands for the entries that have no session."""

    sessions: list[str | None]
    entries: int
    #: Its tally's id and figures, as far as the journal has those.
    tally: int | None = None
    figures: bytes | None = None


def divide(path: Path, query: Query, stamp: str) -> list[ReportPart]:
    """Return the parts that the entries of `query` fall into, the oldest first."""
    condition, parameters = query.where()
    # The unary plus keeps SQLite from reading the whole index of sessions for a few of them.
    session = "+session" if query.since or query.project else "session"
    select = f"""SELECT session, count(*) FROM entries WHERE {condition}
        GROUP BY {session} ORDER BY min(time), min(id)"""
    with database.opened(path) as connection:
        if connection is None:
            return []
        connection.execute("BEGIN")  # So that the sizes and the tallies are of the same entries.
        sizes: dict[str | None, int] = dict(connection.execute(select, parameters))
        kept = list(_kept(connection, stamp, sizes))
    if sum(part.entries for part in kept) < sum(sizes.values()):
        # Or each report would leave another small one behind.
        kept = [part for part in kept if part.entries >= PART_ENTRIES or part.sessions == [None]]
    done = {name for part in kept for name in part.sessions}
    parts = kept + list(_new({name: size for name, size in sizes.items() if name not in done}))
    places = {name: place for place, name in enumerate(sizes)}
    return sorted(parts, key=lambda part: places[part.sessions[0]])


def _kept(
    connection: sqlite3.Connection, stamp: str, sizes: dict[str | None, int]
) -> Iterator[ReportPart]:
    """Yield the tallies of which `sizes` has every entry."""
    sessions = defaultdict(list)
    for name, tally in connection.execute("SELECT session, tally FROM tallied ORDER BY rowid"):
        sessions[tally].append(name)
    select = "SELECT id, entries, figures FROM tallies WHERE stamp = ? AND figures IS NOT NULL"
    for tally, entries, figures in connection.execute(select, (stamp,)):
        # A session that was erased just before its part was reserved is named, and has no entries.
        names = [name for name in sessions[tally] if name in sizes]
        if names and sum(sizes[name] for name in names) == entries:
            yield ReportPart(names, entries, tally, figures)


def _new(sizes: dict[str | None, int]) -> Iterator[ReportPart]:
    if None in sizes:  # These are added to all the time, so they go with no others.
        yield ReportPart([None], sizes.pop(None))
    sessions: list[str | None] = []
    entries = 0
    for name, size in sizes.items():
        sessions.append(name)
        if (entries := entries + size) >= PART_ENTRIES:
            yield ReportPart(sessions, entries)
            sessions, entries = [], 0
    if sessions:
        yield ReportPart(sessions, entries)


def reserve(path: Path, parts: list[ReportPart], stamp: str) -> list[ReportPart]:
    """Make `parts`, which cover the whole journal, its only tallies. Return them with their ids.

    Do this before reading their entries, so that whatever happens to those meanwhile erases them.
    """

    def write(connection: sqlite3.Connection) -> list[ReportPart]:
        kept = ", ".join(str(part.tally) for part in parts if part.tally)
        connection.execute(f"DELETE FROM tallies WHERE id NOT IN ({kept})")
        return [part if part.tally else _add(connection, part, stamp) for part in parts]

    return parts if all(part.tally for part in parts) else _try(path, write) or parts


def _add(connection: sqlite3.Connection, part: ReportPart, stamp: str) -> ReportPart:
    tally = connection.execute("INSERT INTO tallies (stamp) VALUES (?)", (stamp,)).lastrowid
    rows = ((name, tally) for name in part.sessions)
    connection.executemany("INSERT INTO tallied VALUES (?, ?)", rows)
    return part._replace(tally=tally)


def keep(path: Path, parts: Sequence[ReportPart]) -> None:
    """Store the figures of reserved parts, apart from those that have been erased since."""
    update = "UPDATE tallies SET entries = ?, figures = ? WHERE id = ?"
    if rows := [(part.entries, part.figures, part.tally) for part in parts]:
        _try(path, lambda connection: connection.executemany(update, rows))


def _try(path: Path, write: Callable[[sqlite3.Connection], _T]) -> _T | None:
    """Write in one transaction, unless the journal is locked, full or read-only.

    That is no fault of the report's: all that it costs is the next one's time.
    """
    with suppress(ObserversError), database.opened(path, whole=True) as connection:
        if connection is not None:
            with (
                database.waiting_at_most(connection, _WAIT_SECONDS),
                database.transaction(connection),
            ):
                return write(connection)
    return None
