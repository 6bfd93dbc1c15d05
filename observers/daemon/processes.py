"""Telling whether a process that is not our child is still there."""

import os

_HAS_PROC = os.path.exists("/proc/self/stat")


def birth(pid: int) -> str | None:
    """Return a value that no later process of this id shares, or `None` if it has ended.

    Where the system will not say, the value is empty.
    """
    try:
        if _HAS_PROC:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, *rest = file.read().rpartition(b")")[2].decode().split()
            threads, started = rest[16], rest[18]
            # The state is the first thread's alone, and the others may outlive it.
            return None if state in "ZX" and int(threads) <= 1 else started
        if os.name == "posix":
            os.kill(pid, 0)
    except (FileNotFoundError, ProcessLookupError, OverflowError):
        return None
    except (OSError, ValueError):
        pass
    return ""
