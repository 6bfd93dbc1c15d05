"""Adding to the journal. A storage fault is reported once, and never raised."""

import os
import sqlite3
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from observers.config import Config
from observers.errors import ObserversError
from observers.journal import damage, database, retention, rows
from observers.journal.entries import Entry
from observers.journal.purged import Purged, owner_name
from observers.journal.rows import EntryRow, row_of
from observers.prices import Prices
from observers.util import log

_LOCK_TIMEOUT = 30.0
_PRUNE_EVERY_SECONDS = 600
_PRUNE_EVERY_BYTES = 1 << 20


class Writer:
    """One runtime's connection to the journal. `config` may be replaced at any time."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.config = config
        self._prices = Prices(config.prices)
        self._began = time.time_ns() // 1000
        self._access = retention.JournalAccess(self._connected)
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._closed = False
        self._once = log.Once()
        self._prune_at = 0.0
        self._unpruned = 0
        #: Counts of evicted entries that are not yet recorded in the journal.
        self._evicted: Counter[retention.Share] = Counter()
        _writers.add(self)

    def write(self, entries: Sequence[Entry]) -> bool:
        """Store all of `entries` or none, and say which. Waits out another process's lock."""
        now, config = time.time_ns() // 1000, self.config
        if self._prices.overrides != config.prices:
            self._prices = Prices(config.prices)
        made = [row_of(entry, config.content, now, self._prices) for entry in entries]
        started = time.monotonic()
        while not self._closed:
            try:
                self._insert(made)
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

    def _insert(self, made: list[EntryRow]) -> None:
        while self._migrate_one_step():
            if self._closed:
                raise sqlite3.OperationalError("it is still being migrated")
            database.let_others_write()
        self._unpruned += sum(len(row.body) for row in made)
        with self._connected() as connection, database.transaction(connection):
            purged = Purged(connection)
            if not purged.is_empty:
                made = [row for row in made if not self._was_purged_while_queued(row, purged)]
                made = [self._without_remembered_text(row, purged) for row in made]
            rows.store(connection, purged.censor(made), "add skills")

    def _was_purged_while_queued(self, row: EntryRow, purged: Purged) -> bool:
        """An earlier purge does not count: whoever replays its events wants them back."""
        until = purged.until(owner_name(row.session, row.project))
        return until is not None and max(row.time, self._began) < until

    def _without_remembered_text(self, row: EntryRow, purged: Purged) -> EntryRow:
        """A system skill that ran before a purge may quote what it saw then, as a chain does."""
        is_system_record = row.record is not None and row.skills.startswith("\nsystem:")
        if is_system_record and purged.covers(row.session, row.project, self._began):
            return rows.without_content(row)
        return row

    def _migrate_one_step(self) -> bool:
        with self._connected() as connection:
            return database.migrate_one_step(connection, self.path)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with _using_sqlite:
            # The file may have been deleted or set aside since it was opened.
            if self._connection is None or self._inode != damage.inode_of(self.path):
                self._disconnect()
                self._inode = damage.inode_of(self.path)
                connection = database.connect(self.path, create=True, wait=0.05)
                assert connection is not None
                connection.create_function("merge", 2, rows.merged_skills)
                self._connection, self._inode = connection, damage.inode_of(self.path)
            yield self._connection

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
            return waited < _LOCK_TIMEOUT
        with _using_sqlite:
            self._disconnect()
        if damage.is_damage(error) and waited < _LOCK_TIMEOUT:
            self._repair(error)
            if self._inode != damage.inode_of(self.path):
                return True
        newer = isinstance(error, ObserversError)
        cause = error if newer else f"The journal {self.path} cannot be written: {error}."
        self._once.warn(f"{cause} Observers still run, but nothing is journalled.")
        return False

    def _repair(self, error: Exception) -> None:
        try:
            damage.repair(self.path, self._inode)
        except damage.NotSalvaged as failure:
            self._once.warn(str(failure))
        else:
            self._once.warn(
                f"The journal {self.path} was corrupt ({error}), and has been repaired. "
                "`observers doctor` says what was lost."
            )

    def _prune(self) -> None:
        """Enforce the journal's limits on age and size, and record what was evicted."""
        limits, due = self.config.journal, time.monotonic() > self._prune_at
        if not due and self._unpruned <= _PRUNE_EVERY_BYTES:
            return
        with self._connected() as connection:  # First, so that what is pruned counts once.
            database.remove_duplicates(connection)
        if due:
            retention.expire(self._access, limits.max_age_days)
            damage.expire_copies(self.path, limits.max_age_days)
        for share, number in retention.make_room(self._access, limits.max_mb):
            self._evicted[share] += number
            if self._closed:
                break
        if self._evicted:
            now = time.time_ns() // 1000
            records = (retention.eviction_record(*gone) for gone in self._evicted.items())
            self._insert([row_of(record, self.config.content, now) for record in records])
            self._evicted.clear()
        if self._access.run("PRAGMA freelist_count") != [(0,)]:
            with self._connected() as connection:
                connection.executescript("PRAGMA incremental_vacuum")
        self._unpruned = 0
        if due:
            self._prune_at = time.monotonic() + _PRUNE_EVERY_SECONDS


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
