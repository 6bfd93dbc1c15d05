"""Erasing from the journal for good, in steps that need little room on the disk."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from observers.errors import ObserversError
from observers.journal import damage, database, salvage, schema
from observers.journal.entries import microseconds
from observers.journal.pages import Pages, stated_layout
from observers.journal.purged import Purged, key_of, open_turn_name, owner_name
from observers.journal.reader import Query

#: How many rows one transaction deletes, and how many free pages one gives back to the disk.
_STEP_ROWS, _STEP_PAGES = 500, 1000
_TURNS = "event IN ('BeforeConversationTurn', 'AfterConversationTurn')"


class Purge:
    """One run of `observers purge`. Its counts hold for what was done, even if it fails."""

    def __init__(self, path: Path, query: Query) -> None:
        self._path, self._query = path, query
        self._until = microseconds(query.before) if query.before else time.time_ns() // 1000
        #: How many entries were erased, or `None` if the whole file was.
        self.entries: int | None = 0
        #: The sessions of which anything was erased.
        self.sessions: set[str] = set()

    def run(self, before_deleting: Callable[[], object] = lambda: None) -> None:
        """Erase entries with their usage and summaries, and leave none of their bytes in any file.

        Raises `ObserversError` if it cannot. Running it again finishes the work.
        `before_deleting` is called once `sessions` is known, which a second run may not find out.
        """
        try:
            database.check(self._path)  # A damaged page could hide text, and is not safe to edit.
            self._erase(before_deleting)
        except (database.DiskFull, damage.NotSalvaged):
            if self._query != Query():
                raise
            self._replace_file()
        for file in damage.salvaged_files(self._path):
            file.unlink(missing_ok=True)

    def _erase(self, before_deleting: Callable[[], object]) -> None:
        if not self._path.exists():
            return
        # Closing a file drops the process's locks on it, so ours is open for longer than SQLite's.
        with _raw_file(self._path) as file, database.opened(self._path, whole=True) as connection:
            if connection is None:
                return
            with database.transaction(connection):
                self._record_as_purged(connection)
            before_deleting()
            self._delete(connection)
            _wipe(connection, file, self._path)

    def _record_as_purged(self, connection: sqlite3.Connection) -> None:
        """Add what will be erased to the purged list first, so that a later failure keeps it."""
        condition, parameters = self._query.where()
        run, purged = connection.execute, Purged(connection)
        for table, last in (("entries", "time"), ("usage", "time"), ("summaries", "last")):
            select = f"SELECT session, project, max({last}) FROM {table} WHERE {condition}"
            for session, project, latest in run(f"{select} GROUP BY 1, 2", parameters).fetchall():
                purged.note(key_of(owner_name(session, project)), max(latest + 1, self._until))
                self.sessions |= {session} if session else set()
        # A fork's transcript repeats requests under another session.
        requests = f"SELECT request, time FROM usage WHERE {condition} AND request NOT NULL"
        for request, when in run(requests, parameters).fetchall():
            purged.note(key_of(request), max(when + 1, self._until))
        # An end that was only inferred, as from a quiet transcript, may be followed by more.
        last_turn = f"""SELECT time, event LIKE 'Before%' OR json_extract(body, '$.inferred')
            FROM entries WHERE session = ? AND {_TURNS} ORDER BY time DESC, id DESC LIMIT 1"""
        for session in self.sessions:
            for when, is_open in run(last_turn, (session,)).fetchall():
                if is_open and when < self._until:
                    purged.note(key_of(open_turn_name(session)), self._until)
        run("DELETE FROM sources")  # So that the next import can say how much it leaves out.

    def _delete(self, connection: sqlite3.Connection) -> None:
        condition, parameters = self._query.where()
        for number in _delete_in_steps(connection, "entries", condition, parameters):
            self.entries = (self.entries or 0) + number
        sum(_delete_in_steps(connection, "usage", condition, parameters))

        def delete_orphans(table: str, own: str, column: str, *others: str) -> str:
            users = (f"SELECT 1 FROM {each} WHERE {column} = {table}.{own}" for each in others)
            return f"DELETE FROM {table} WHERE NOT EXISTS ({' UNION ALL '.join(users)})"

        with database.transaction(connection):
            run = connection.execute
            run(f"DELETE FROM summaries WHERE {condition}", parameters)
            run(delete_orphans("twins", "live", "uid", "entries", "usage"))
            run(delete_orphans("past", "session", "session", "entries", "usage"))
            # A session that goes on past `before` keeps the user, branch and folder of its start.
            for table in ("starts", "folders"):
                run(delete_orphans(table, "session", "session", "entries", "usage", "summaries"))
                if self._query.before is None:
                    run(f"DELETE FROM {table} WHERE {condition}", parameters)

    def _replace_file(self) -> None:
        """Replace a journal that SQLite cannot delete from by an empty one with a purged list."""
        copies = [self._path, *damage.unsalvaged_copies(self._path)]
        marks: list[tuple[int, int]] = []
        names: set[str | None] = set()
        for table, row in (row for c in copies if c.exists() for row in salvage.readable_rows(c)):
            if table == "purged":
                marks.append((row[0], row[1]))
            elif table == "entries":
                names.add(owner_name(row[7], row[6]))
            elif table == "usage":
                names |= {owner_name(row[2], row[3]), row[5]}
            elif table == "summaries":
                names.add(row[0])
        marks += [(key_of(name), self._until) for name in names if name]
        for file in (f"{copy}{suffix}" for copy in copies for suffix in damage.SUFFIXES):
            Path(file).unlink(missing_ok=True)
        self.entries = None
        with database.opened(self._path, create=True, whole=True) as connection:
            assert connection is not None
            with database.transaction(connection):
                purged = Purged(connection)
                for key, until in marks:
                    purged.note(key, until)


@contextmanager
def _raw_file(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "r+b", buffering=0) as file:
            yield file
    except OSError as error:
        raise ObserversError(f"The journal {path} cannot be written: {error.strerror}.") from None


def _delete_in_steps(
    connection: sqlite3.Connection, table: str, condition: str, parameters: list[object]
) -> Iterator[int]:
    """Yield how many rows each step deleted. On a disk that is nearly full, steps get smaller."""
    select = f"SELECT rowid FROM {table} WHERE {condition} ORDER BY rowid DESC"
    left, step = connection.execute(select, parameters).fetchall(), _STEP_ROWS
    while left:
        try:
            with database.transaction(connection):
                delete = f"DELETE FROM {table} WHERE rowid = ?"
                number = connection.executemany(delete, left[-step:]).rowcount
        except sqlite3.OperationalError as error:
            if step == 1 or database.is_busy(error):
                raise
            step //= 2
        else:
            del left[-step:]
            yield number
        _truncate_wal(connection)


def _truncate_wal(connection: sqlite3.Connection) -> None:
    """Move the write-ahead log into the file, unless another process is in the way."""
    with database.waiting_at_most(connection, 0):
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _wipe(connection: sqlite3.Connection, file: BinaryIO, path: Path) -> None:
    """Overwrite every unused byte of the file.

    `secure_delete` misses the copies that are left when rows move between pages, and `VACUUM`
    needs twice the file's size in free space.
    """
    free_pages = connection.execute("PRAGMA freelist_count").fetchall()[0][0]
    with suppress(sqlite3.OperationalError):  # What is not given back is wiped like the rest.
        for _ in range(0, free_pages, _STEP_PAGES):
            connection.executescript(f"PRAGMA incremental_vacuum({_STEP_PAGES})")
            _truncate_wal(connection)
    log, deadline = Path(f"{path}-wal"), time.monotonic() + database.WAIT_SECONDS
    while time.monotonic() < deadline:
        _truncate_wal(connection)
        with database.transaction(connection):
            # With the log empty and the lock ours, nothing else writes to the file.
            if not log.exists() or log.stat().st_size == 0:
                _overwrite_unused(file)
                # Any commit makes other connections drop the pages that they have cached.
                connection.execute(f"PRAGMA user_version = {schema.VERSION}")
                return
        time.sleep(0.05)
    raise ObserversError(
        f"Another program is reading {path}, so the erased text is still in that file. "
        "Close the program, and run the same command again."
    )


def _overwrite_unused(file: BinaryIO) -> None:
    for offset, content in Pages(file, stated_layout(file)).unused():
        if content.count(0) != len(content):
            file.seek(offset)
            file.write(bytes(len(content)))
    os.fsync(file.fileno())
