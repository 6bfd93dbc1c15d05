"""The spool: a private file for each payload, from the hook that wrote it to the daemon.

A file is named `HOST.PID.N`, after the hook's process. It holds `MAGIC` and `NAME=value` fields,
each ended by a zero byte, one more zero byte, the payload, and `TRAILER`. The trailer marks the
file as whole, which spares the hook the process that a rename would cost.
"""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from observers.daemon import processes
from observers.daemon.layout import Layout, private
from observers.paths import Folders
from observers.util import files, log

MAGIC = "observers-spool 1"
TRAILER = b"\0end\n"
#: Fewer than the bytes that a pipe holds, so that waking a frozen daemon never blocks a hook.
MAX_FILES = 60_000
_WRITE_SECONDS = 60
_ASIDE_FILES, _ASIDE_BYTES, _ASIDE_SECONDS = 50, 64 << 10, 7 * 86400


class Item(NamedTuple):
    """A file in the spool. Items sort in the order of their hooks."""

    mtime_ns: int
    #: Orders the hooks of one tick of the file system's clock.
    pid: int
    name: str
    size: int

    @property
    def host(self) -> str:
        return self.name.partition(".")[0]

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.mtime_ns / 1e9, UTC)

    @property
    def key(self) -> str:
        """What tells it from every other payload, though process ids come round again."""
        return f"{self.mtime_ns:x}-{self.name.partition('.')[2]}"


def write(layout: Layout, host: str, fields: Mapping[str, str], payload: bytes) -> None:
    """Add a payload as the shell hook does, or count it as dropped if there is no room."""
    waiting = list(os.scandir(files.make_private_dir(layout.spool)))
    if len(waiting) >= MAX_FILES or sum(map(_size, waiting)) > _limit(layout):
        _count(layout.dropped)
        return
    header = "\0".join([MAGIC, *(f"{name}={value}" for name, value in fields.items()), "\0"])
    path = layout.spool / f"{host}.{os.getpid()}.{time.time_ns()}"
    with open(path, "xb", opener=private) as file:
        file.write(os.fsencode(header) + payload + TRAILER)


def pending(layout: Layout) -> list[Item]:
    """Return what waits, oldest first, with nothing missing from before the last of them."""
    # One listing may show a new file and miss an older one. A second shows the older.
    settled = set(names(layout))
    items = []
    for name in names(layout) if settled else ():
        with suppress(OSError):
            status, pid = os.lstat(f"{layout.spool}/{name}"), f"{name}.".split(".")[1]
            number = int(pid) if pid.isdecimal() else 0
            items.append(Item(status.st_mtime_ns, number, name, status.st_size))
    items.sort()
    while items and items[-1].name not in settled:
        items.pop()
    return items


def names(layout: Layout) -> list[str]:
    try:
        return os.listdir(layout.spool)
    except OSError:
        return []


def read(layout: Layout, item: Item) -> tuple[dict[str, str], bytes] | None:
    """Return an item's fields and payload, or `None` while its hook is still writing.

    Raises `ValueError` if it will never be usable.
    """
    path = f"{layout.spool}/{item.name}"
    # Asked first, because a hook may finish its file and end between the two looks.
    writing = item.pid and processes.birth(item.pid) is not None
    try:
        data = files.read_regular(path)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    if len(data) != item.size:
        return None
    if not data.endswith(TRAILER):
        # A hook in another container has a process id that means nothing here.
        if abs(time.time() - item.mtime_ns / 1e9) < (_WRITE_SECONDS if writing else 1):
            return None
        raise ValueError("cut short")
    header, _, payload = data[: -len(TRAILER)].partition(b"\0\0")
    magic, *fields = os.fsdecode(header).split("\0")
    if magic != MAGIC:
        raise ValueError("written by another version of the hook")
    return dict(field.partition("=")[::2] for field in fields), payload


def remove(layout: Layout, item: Item) -> None:
    with suppress(FileNotFoundError):
        os.unlink(f"{layout.spool}/{item.name}")


def set_aside(layout: Layout, item: Item, cause: str) -> None:
    """Count an unusable file, and keep its start for whoever asks why."""
    kept = layout.aside / f"{item.mtime_ns}.{item.name}"[:200]
    log.warn(f"A payload is set aside as {kept}: {cause}")
    with suppress(OSError):
        files.make_private_dir(layout.aside)
        os.rename(layout.spool / item.name, kept)
        _count(layout.rejected)
        if item.size > _ASIDE_BYTES and not kept.is_symlink():
            os.truncate(kept, _ASIDE_BYTES)
    with suppress(OSError):
        remove(layout, item)
    prune_aside(layout)


def erase_set_aside(folders: Folders) -> int:
    """Erase the unredacted payloads that were set aside, and say how many there were.

    The counts of lost payloads go with them, and so does the daemon's log.
    """
    layout = Layout(folders)
    for path in (layout.rejected, layout.dropped, *layout.daemon.glob(f"{layout.log.name}.*")):
        path.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        os.truncate(layout.log, 0)  # A running daemon holds it open.
    return prune_aside(layout, keep=0)


def prune_aside(layout: Layout, keep: int = _ASIDE_FILES) -> int:
    """Erase all but the latest `keep` files that were set aside this week, and say how many."""
    erased = 0
    for rank, path in enumerate(sorted(layout.aside.glob("*"), reverse=True)):
        with suppress(OSError):
            if rank >= keep or time.time() - path.lstat().st_mtime > _ASIDE_SECONDS:
                path.unlink()
                erased += 1
    return erased


def set_limit(layout: Layout, megabytes: float) -> None:
    """Put the bound where a shell can read it."""
    if _limit(layout) != (kibibytes := max(1, round(megabytes * 1024))) << 10:
        files.write_atomic(layout.limit, b"%d\n" % kibibytes)


def _count(tally: Path) -> None:
    with open(tally, "ab", opener=private) as file:
        file.write(b".")


def _limit(layout: Layout) -> float:
    try:
        return int(files.read_regular(layout.limit)) << 10
    except (OSError, ValueError):
        return float("inf")


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat().st_size
    except OSError:
        return 0
