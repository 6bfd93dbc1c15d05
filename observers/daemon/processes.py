"""Looking at others' processes. Only Linux tells more than whether one is still there."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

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


def command(pid: int) -> list[str]:
    """Return the words of a process's command line."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    return []


def children(pid: int) -> Iterator[tuple[int, datetime]]:
    """Yield each running child of a process, and when it started."""
    found = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                found += Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
    for child in map(int, found):
        if ticks := birth(child):
            boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
            yield child, datetime.fromtimestamp(boot + int(ticks) / os.sysconf("SC_CLK_TCK"), UTC)
