"""Adding to the journal. A storage fault is reported once, and never raised."""

import os
import sqlite3
import threading
import time
import weakref
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from observers.config import Config
from observers.errors import ObserversError
from observers.journal import database, retention
from observers.journal.entries import Entry
from observers.journal.rows import Row, insert, joined, row_of
from observers.util import files, log

_PATIENCE = 30.0
_PRUNE_EVERY_SECONDS = 600
_PRUNE_EVERY_BYTES = 1 << 20
_MERGE = "UPDATE SET skills = merge(skills, excluded.skills) WHERE skills != excluded.skills"


class Writer:
    """One runtime's connection to the journal. `config` may be replaced at any time."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.config = config
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._closed = False
        self._once = log.Once()
        self._prune_at = 0.0
        self._unpruned = 0
        #: Entries that gave way, of which the journal has yet to be told.
        self._erased: Counter[retention.Share] = Counter()
        _writers.add(self)

    def write(self, entries: Sequence[Entry]) -> bool:
        """Store all of `entries` or none, and say which. Waits out another process's lock."""
        now = time.time_ns() // 1000
        rows = [row_of(entry, self.config.content, now) for entry in entries]
        started = time.monotonic()
        while not self._closed:
            try:
                self._insert(rows)
                self._prune()
                return True
            except (sqlite3.Error, OSError, ObserversError) as error:
                if not self._recover(error, time.monotonic() - started):
                    break
            finally:
                if self._closed:  # By another thread, between two statements.
                    self.close()
            time.sleep(0.01)
        return False

    def close(self) -> None:
        self._closed = True
        with _using_sqlite:
            self._disconnect()

    def _insert(self, rows: list[Row]) -> None:
        self._unpruned += sum(len(row.body) for row in rows)
        with _using_sqlite, database.transaction(connection := self._connect()):
            insert(connection, rows, _MERGE)

    def _catch_up(self) -> bool:
        with _using_sqlite:
            return database.catch_up(self._connect())

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        with _using_sqlite:
            return self._connect().execute(statement, parameters).fetchall()

    def _connect(self) -> sqlite3.Connection:
        # The file may have been deleted or set aside since it was opened.
        if self._connection is None or self._inode != self._current_inode():
            self._disconnect()
            self._inode = self._current_inode()
            connection = database.connect(self.path, create=True, wait=0.05)
            assert connection is not None
            connection.create_function("merge", 2, _merge)
            # Or SQLite would keep a statement's undo log in a file outside our folders.
            connection.execute("PRAGMA temp_store = MEMORY")
            self._connection, self._inode = connection, self._current_inode()
        return self._connection

    def _current_inode(self) -> int:
        return (files.stamp(self.path) or (0,))[0]

    def _disconnect(self) -> None:
        if self._connection is not None:
            with suppress(sqlite3.Error):
                self._connection.close()
            self._connection = None

    def _recover(self, error: Exception, waited: float) -> bool:
        """Report a fault, and say whether another try may succeed."""
        if database.is_busy(error):
            if waited > 2:
                self._once.warn(f"The journal {self.path} is locked by another process.")
            return waited < _PATIENCE
        with _using_sqlite:
            self._disconnect()
        if database.is_corrupt(error) and waited < _PATIENCE:
            with suppress(OSError):
                self._set_aside(error)
                return True
        newer = isinstance(error, ObserversError)
        cause = error if newer else f"The journal {self.path} cannot be written: {error}."
        self._once.warn(f"{cause} Observers still run, but nothing is journalled.")
        return False

    def _set_aside(self, error: Exception) -> None:
        import filelock

        with filelock.FileLock(self.path.with_suffix(".lock"), timeout=5, mode=0o600):
            if self._inode != self._current_inode() or not self._inode:
                return  # Another process has done it already.
            kept = files.aside(self.path)
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    os.rename(f"{self.path}{suffix}", f"{kept}{suffix}")
        log.warn(f"The journal {self.path} is corrupt ({error}). It is kept as {kept}.")

    def _prune(self) -> None:
        """Keep the journal young and small enough, and record what gave way to its size."""
        limits, due = self.config.journal, time.monotonic() > self._prune_at
        if not due and self._unpruned <= _PRUNE_EVERY_BYTES:
            return
        while self._catch_up():  # First, so that all that is pruned is summarized, and once.
            if self._closed:
                return
            database.give_way()
        if due:
            retention.expire(self._run, limits.max_age_days)
        for share, number in retention.make_room(self._run, limits.max_mb):
            self._erased[share] += number
            if self._closed:
                break
        if self._erased:
            now = time.time_ns() // 1000
            records = (retention.erasure(*gone) for gone in self._erased.items())
            self._insert([row_of(record, self.config.content, now) for record in records])
            self._erased.clear()
        if self._run("PRAGMA freelist_count") != [(0,)]:
            with _using_sqlite:
                self._connect().executescript("PRAGMA incremental_vacuum")
        self._unpruned = 0
        if due:
            self._prune_at = time.monotonic() + _PRUNE_EVERY_SECONDS


def _merge(old: str, new: str) -> str:
    return joined(list(dict.fromkeys(filter(None, (old + new).split("\n")))))


# SQLite's locks do not survive a fork: a child that inherits a connection believes that it holds
# locks which it does not, and can corrupt the file. So no connection is open across one.
_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()
_using_sqlite = threading.Lock()


def _before_fork() -> None:
    _using_sqlite.acquire()
    for writer in list(_writers):
        writer._disconnect()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_using_sqlite.release,
        after_in_child=_using_sqlite.release,
    )
