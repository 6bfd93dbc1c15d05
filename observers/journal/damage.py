"""Repairing a damaged journal: rename it to a copy, and salvage that copy's readable rows.

A copy is named `journal.db.corrupt-*`, and gains `.salvaged` once that is done. So a repair that
was cut short is taken up by the next command.
"""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from observers.errors import ObserversError
from observers.util import files

SALVAGED = ".salvaged"
#: The suffixes of a database's files, in the order in which they can safely be moved or deleted.
SUFFIXES = ("-wal", "-shm", "")
# SQLite has no checksums, so changed bytes within a row show only when that is decoded.
_BAD_ROW = ("malformed JSON", "Could not decode to UTF-8")


class Damaged(sqlite3.DatabaseError):
    """Damage that we found, and for which SQLite raised nothing."""


class Repaired(ObserversError):
    def __init__(self, path: Path, cause: Exception) -> None:
        super().__init__(
            f"The journal {path} was corrupt ({str(cause)[:60]}), and has been repaired. Run the "
            "command again. `observers doctor` says what was lost."
        )


class NotSalvaged(ObserversError):
    """A damaged journal's rows could not be put back, as on a full disk."""


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    found = isinstance(error, Damaged) or str(error).startswith(_BAD_ROW)
    return found or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def inode_of(path: Path) -> int:
    return (files.stamp(path) or (0,))[0]


def repair(path: Path, inode: int) -> None:
    """Set aside the journal that has this inode, unless another process has, and salvage it."""
    import filelock

    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=5, mode=0o600):
            if inode and inode == inode_of(path):
                move(path, files.aside(path))
    except OSError as error:
        raise NotSalvaged(f"The journal {path} is corrupt, and cannot be moved: {error}") from None
    salvage_copies(path)


def move(database: Path, target: Path) -> None:
    for suffix in SUFFIXES:
        with suppress(FileNotFoundError):
            os.rename(f"{database}{suffix}", f"{target}{suffix}")


def unsalvaged_copies(path: Path) -> list[Path]:
    return _matching(path, "?" * 8)


def salvaged_files(path: Path) -> list[Path]:
    return _matching(path, f"*{SALVAGED}*")


def expire_copies(path: Path, max_age_days: float) -> None:
    """Delete the salvaged copies that are older than any entry may be."""
    for file in salvaged_files(path):
        with suppress(OSError):
            if time.time() - file.stat().st_ctime > max_age_days * 86_400:
                file.unlink()


def salvage_copies(path: Path) -> None:
    """Wait until every copy is salvaged. That is heavy work, so a host's process never does it."""
    if not unsalvaged_copies(path):
        return
    import subprocess

    from observers.util import python

    command = python.command("observers.journal.salvage", str(path))
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    for copy in unsalvaged_copies(path) if done.returncode else ():
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise NotSalvaged(
            f"The journal was corrupt, and its rows cannot be salvaged from {copy} ({cause}). If "
            "the disk is full, free some space. To go on without them, move that file elsewhere."
        )


def _matching(path: Path, ending: str) -> list[Path]:
    try:
        return sorted(path.parent.glob(f"{path.name}.corrupt-{ending}"))
    except OSError:
        return []
