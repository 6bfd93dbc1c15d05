"""Looking at others' processes. Only Linux tells more than whether one is still there."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from observers.daemon import processes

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


#: An agent starts all of an event's hooks together, and by default gives them ten minutes.
_TOGETHER, _LONGEST_HOOK = timedelta(seconds=0.5), timedelta(minutes=10)
#: The system gives a process's start in whole ticks. It must not seem earlier than its request.
_ROUNDED_DOWN = timedelta(milliseconds=20)


def runs_hook(pid: int, at: datetime) -> bool:
    """Say whether a process that the agent started along with our hook of that time still runs."""
    if datetime.now(UTC) - at > _LONGEST_HOOK:
        return False
    # An agent that is a container's first process adopts the daemon that our hook starts.
    others = (started for child, started in processes.children(pid) if child != os.getpid())
    return any(abs(started - at) < _TOGETHER for started in others)


def command_start(pid: int, command: object, announced: datetime) -> datetime | None:
    """Return when the agent started a shell command that it announced, if that is running."""
    wanted = _letters(str(command or ""))
    for child, started in processes.children(pid) if wanted else ():
        if started >= announced - _TOGETHER / 10:
            # The shell's line quotes the command, until the last part of that replaces the shell.
            running = _letters("".join(processes.command(child)))
            if running and (wanted in running or wanted.endswith(running)):
                return started + _ROUNDED_DOWN
    return None


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text)
