"""Reading a file before and after an edit, and comparing the two, in bounded time."""

import os
import stat

#: For all the files of one tool call together, since the host waits while they are compared.
MAX_BYTES = 1 << 20
MAX_LINES = 5_000


class DiffBudget:
    """Reads and compares the files of one call, until their size reaches the limits."""

    def __init__(self) -> None:
        self._bytes_left, self._lines_left = MAX_BYTES, MAX_LINES

    def read(self, path: str) -> str | None:
        """Return a file's text, or `None` if it is not text or is too large. Never raises."""
        from observers.util import files  # It loads `pathlib`, which would slow a host's start.

        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > self._bytes_left:
                return None
            data = files.read_regular(path, self._bytes_left)
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except (OSError, ValueError):
            return None
        self._bytes_left -= len(data)
        return None if b"\0" in data else data.decode(errors="backslashreplace")

    def diff(self, path: str, old: str | None, new: str | None) -> str | None:
        """Return a unified diff, or `None` if a side is unknown, or they are equal or too long."""
        from observers.hosts.engine.edits import between, unified

        if old is None or new is None or old == new:
            return None
        lines = max(old.count("\n"), new.count("\n"))
        if lines > self._lines_left:
            return None
        self._lines_left -= lines
        return unified(path, between(old, new))
