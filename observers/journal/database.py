"""The journal's file: its schema, and opening it without harm to one we do not understand."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from observers.errors import ObserversError
from observers.journal import additions, twins
from observers.util import files

VERSION = 1

# `id` is never reused, so that a follower misses nothing after a purge. `uid` is an event's id,
# or `record:` and a record's. `time` is the event's and `stored` is ours, both in microseconds.
# `skills` holds each `scope:name` between line breaks. `body` is the JSON form.
_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        uid TEXT NOT NULL UNIQUE,
        time INTEGER NOT NULL,
        stored INTEGER NOT NULL,
        event TEXT,
        record TEXT,
        project TEXT,
        session TEXT,
        skills TEXT NOT NULL,
        body TEXT NOT NULL
    )""",
    "CREATE INDEX by_time ON entries (time)",
    "CREATE INDEX by_session ON entries (session, time)",
    "CREATE INDEX troubles ON entries (time) WHERE record IN ('failure', 'dropped')",
    f"PRAGMA user_version = {VERSION}",
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Unusable(ObserversError):
    """The journal is corrupt or its disk is full, so even deleting from it fails."""


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def connect(path: Path, *, create: bool, wait: float) -> sqlite3.Connection | None:
    """Open the journal, or return `None` if there is none and `create` is false."""
    try:
        path.stat()  # Unlike `exists`, it tells a journal that may not be seen from none.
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
        connection.execute("PRAGMA synchronous = NORMAL")
        if version == 0:
            # Entries have up to a few kilobytes, and leave much of a smaller page empty.
            connection.execute("PRAGMA page_size = 8192")
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
            with transaction(connection):
                for statement in _SCHEMA if _version(connection, path) == 0 else ():
                    connection.execute(statement)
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
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    added = additions.state(connection)[0]
    if version > VERSION or added > additions.VERSION:
        raise ObserversError(
            f"The journal {path} is from a newer version (format {version}.{added}) and is left "
            "untouched. Upgrade skill-observers."
        )
    return version


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def give_way() -> None:
    """Pause between transactions, long enough for a writer that waits to have its turn."""
    time.sleep(0.02)


def catch_up(connection: sqlite3.Connection) -> bool:
    """Take a step of any upgrade, or else settle twins. Say whether there is more to do."""
    if additions.state(connection) != (additions.VERSION, 0):
        with transaction(connection):
            return additions.advance(connection)
    if twins.are_due(connection):
        with transaction(connection):
            twins.settle(connection)
    return False


@contextmanager
def opened(
    path: Path, *, create: bool = False, whole: bool = False
) -> Iterator[sqlite3.Connection | None]:
    """Open the journal for a command, if there is one. Its faults become `ObserversError`.

    Its entries can be read even if it cannot be upgraded, as on a full disk. With `whole`, that is
    a fault too.
    """
    try:
        connection = connect(path, create=create, wait=10)
        if connection is None:
            yield None
            return
        with closing(connection):
            try:
                while catch_up(connection):
                    give_way()
            except sqlite3.OperationalError:
                if whole or additions.state(connection) == (additions.VERSION, 0):
                    raise
            yield connection
    except PermissionError as error:
        raise ObserversError(f"The journal {path} may not be opened: {error}.") from None
    except sqlite3.Error as error:
        cause = f"The journal {path} cannot be used: {error}."
        if is_corrupt(error):
            raise Unusable(f"{cause} It is corrupt; the next event sets it aside.") from None
        if shutil.disk_usage(path.parent).free < 1 << 20 or _code(error) == sqlite3.SQLITE_FULL:
            fix = "Free some space, or erase the whole journal with `observers purge`."
            raise Unusable(f"{cause} The disk is full. {fix}") from None
        raise ObserversError(cause) from None


def is_corrupt(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
