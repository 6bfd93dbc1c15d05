"""Measuring what a worker has put on the disk."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

# Even an empty file takes an inode, and time to count.
_LEAST_BYTES = 4096


def exceeds(folder: str, pid: int, limit: float) -> bool:
    """Say whether `folder` and the deleted files that `pid` holds open take over `limit` bytes.

    Raises `OSError` if a part of the folder cannot be read.
    """
    total = 0
    for statuses in (_below(folder), _deleted(pid)):
        for status in statuses:
            total += max(status.st_blocks * 512, _LEAST_BYTES)
            if total > limit:
                return True
    return False


def _below(top: str) -> Iterator[os.stat_result]:
    pending = [top]
    while pending:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)
                    yield status


def _deleted(pid: int) -> Iterator[os.stat_result]:
    with suppress(OSError):  # It has ended, or this system has no `/proc`.
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                status = os.stat(f"/proc/{pid}/fd/{name}")
                if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                    yield status
