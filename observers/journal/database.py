"""Opening the journal's file: migrated, repaired if it is damaged, and untouched if it is newer."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from observers.errors import ObserversError
from observers.journal import damage, duplicates, schema
from observers.util import files

#: How long a command waits for another process's lock.
WAIT_SECONDS = 10


class DiskFull(ObserversError):
    """The journal's disk is full, so even deleting from it may fail."""


def connect(path: Path, *, create: bool, wait: float) -> sqlite3.Connection | None:
    """Open the journal as it is, or return `None` if there is none and `create` is false."""
    try:
        path.stat()  # Unlike `exists`, this raises if permission is denied.
    except (FileNotFoundError, NotADirectoryError):
        if not create and "OBSERVERS_WORKER" in os.environ:  # Its home folder is not the user's.
            fix = "Keep what it needs in its `state_dir`."
            raise ObserversError(f"A skill cannot read the journal. {fix}") from None
        if not create:
            return None
        _create_private(path)
    connection = sqlite3.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
    try:
        version = _version(connection, path)
        if version == 0 and not create:
            connection.close()
            return None
        schema.prepare(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        # Or SQLite would put entries in temporary files outside our folders.
        connection.execute("PRAGMA temp_store = MEMORY")
        if version == 0:
            # Entries have up to a few kilobytes, and leave much of a smaller page empty.
            connection.execute("PRAGMA page_size = 8192")
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
    except BaseException:
        connection.close()
        raise
    return connection


def _create_private(path: Path) -> None:
    # Closing any descriptor of a file drops this process's locks on it, so the journal's own
    # name is never opened here: another thread may already be using it.
    empty = files.make_private_dir(path.parent) / f".{path.name}.{os.urandom(6).hex()}.tmp"
    empty.touch(mode=0o600)
    try:
        os.link(empty, path)
    except FileExistsError:
        pass
    except OSError:
        path.touch(mode=0o600)  # A file system without hard links.
    finally:
        empty.unlink()


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version = schema.version(connection)
    if version > schema.VERSION:
        raise ObserversError(
            f"The journal {path} is from a newer version (format {version}) and is left "
            "untouched. Upgrade skill-observers."
        )
    return version


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def waiting_at_most(connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
    """Shorten a command's wait for a lock, for a write that it can do without."""
    connection.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")


def let_others_write() -> None:
    """Pause between transactions, long enough for a waiting writer to get the lock."""
    time.sleep(0.02)


def migrate_one_step(connection: sqlite3.Connection, path: Path) -> bool:
    """Run one migration step if the format is old. Return whether more steps remain."""
    if _version(connection, path) == schema.VERSION:
        return False
    with transaction(connection):
        schema.migrate_one_step(connection)
    return schema.version(connection) < schema.VERSION


def remove_duplicates(connection: sqlite3.Connection) -> None:
    if duplicates.are_due(connection):
        with transaction(connection):
            duplicates.remove(connection)


@contextmanager
def opened(
    path: Path, *, create: bool = False, whole: bool = False
) -> Iterator[sqlite3.Connection | None]:
    """Open the journal for a command, if there is one. Its faults become `ObserversError`.

    Its entries can be read even if it cannot be migrated, as on a full disk. With `whole`, that is
    a fault too. Damage is repaired, and `Repaired` then asks the user to run the command again.
    """
    damage.salvage_copies(path)
    inode = damage.inode_of(path)
    try:
        with migrated(path, create=create, whole=whole) as connection:
            yield connection
    except PermissionError as error:
        raise ObserversError(f"The journal {path} may not be opened: {error}.") from None
    except sqlite3.Error as error:
        cause = f"The journal {path} cannot be used: {error}."
        if damage.is_damage(error):
            damage.repair(path, inode)
            raise damage.Repaired(path, error) from None
        if _code(error) == sqlite3.SQLITE_FULL or shutil.disk_usage(path.parent).free < 1 << 20:
            raise DiskFull(f"{cause} The disk is full. Free some space, and try again.") from None
        raise ObserversError(cause) from None


@contextmanager
def migrated(path: Path, *, create: bool, whole: bool) -> Iterator[sqlite3.Connection | None]:
    """Like `opened`, but with SQLite's own errors and no repair."""
    connection = connect(path, create=create, wait=WAIT_SECONDS)
    if connection is None:
        yield None
        return
    with closing(connection):
        try:
            while migrate_one_step(connection, path):
                let_others_write()
            remove_duplicates(connection)
        except sqlite3.OperationalError:
            if whole or schema.version(connection) == schema.VERSION:
                raise
            schema.add_empty_tables(connection)
        yield connection


def check(path: Path) -> None:
    """Read the whole file, and repair it if it is damaged."""
    with suppress(damage.Repaired), opened(path) as connection:
        if connection is not None:
            [(verdict,)] = connection.execute("PRAGMA quick_check(1)").fetchall()
            if verdict != "ok":
                raise damage.Damaged(verdict)
            garbled = "SELECT 1 FROM entries WHERE NOT json_valid(body) LIMIT 1"
            if connection.execute(garbled).fetchall():
                raise damage.Damaged("an entry is not JSON")


def is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
