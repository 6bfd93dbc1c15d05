"""Counts that a shell can add to and a full disk cannot stop: each is the length of a file."""

import os
from contextlib import suppress
from pathlib import Path

from observers.util import files


def add(tally: Path, number: int = 1) -> None:
    with suppress(OSError), open(tally, "ab", buffering=0, opener=files.private) as file:
        left = number
        with suppress(OSError):
            left -= file.write(b"." * number)
        if left:
            # A hole takes no room. Unlike appending, it may miss another process's count.
            file.truncate(os.fstat(file.fileno()).st_size + left)


def read(tally: Path) -> int:
    try:
        return tally.stat().st_size
    except OSError:
        return 0


def reset(tally: Path) -> None:
    """Keep the file, since a full disk may not allow a new one."""
    with suppress(OSError):
        os.truncate(tally, 0)
