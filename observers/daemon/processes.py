"""Inspecting other processes: whether an agent still runs, and which children it has started.

On systems other than Linux, we can only learn whether a process exists.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

_HAS_PROC = os.path.exists("/proc/self/stat")
#: An agent starts all of an event's hooks within this time.
_HOOK_SPREAD = timedelta(seconds=0.5)
#: The longest that an agent lets a hook run by default.
_HOOK_TIMEOUT = timedelta(minutes=10)
#: How much earlier than its announcement a command may seem to have started.
_COMMAND_SLACK = timedelta(milliseconds=50)
#: Start times are rounded down to clock ticks. Adding this keeps a start after its request.
_TICK_ROUNDING = timedelta(milliseconds=20)


def birth(pid: int) -> str | None:
    """Return a process's start time, which tells it from a later one of the same id.

    Return `None` if it has ended, and an empty string if the system gives no start time.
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


def namespace() -> str | None:
    """Return the set of process ids that we see. In a sandbox or container it is another."""
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return None


def terminal_shell(pid: int) -> tuple[int, str | None] | None:
    """Return the id and `birth` of the shell that runs a process in a terminal, if one does."""
    with suppress(OSError, ValueError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        group, leader, terminal = map(int, fields[2:5])
        if terminal and leader and leader != group:
            return leader, birth(leader)
    return None


def has_ended(process: tuple[int, str | None] | None) -> bool:
    """Say whether the process of that id and `birth` is known to be gone."""
    return process is not None and birth(process[0]) != process[1]


def command_line(pid: int) -> list[str]:
    """Return the words of a process's command line."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    return []


def _children(pid: int) -> Iterator[tuple[int, datetime]]:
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


def runs_hook(pid: int, at: datetime, after: datetime | None, commands: Sequence[object]) -> bool:
    """Say whether agent `pid` still runs a child that it started with our hook at time `at`.

    A tool's process is no hook: one from before `after`, or one that runs any of `commands`.
    """
    if datetime.now(UTC) - at > _HOOK_TIMEOUT:
        return False
    return any(
        abs(started - at) < _HOOK_SPREAD
        and (after is None or started > after)
        and not any(_runs(child, command) for command in commands)
        for child, started in _children(pid)
        # An agent that is a container's first process adopts the daemon that our hook starts.
        if child != os.getpid()
    )


def command_start(pid: int, command: object, announced: datetime) -> datetime | None:
    """Return when the agent started a shell command that it announced, if that is running."""
    for child, started in _children(pid):
        if started >= announced - _COMMAND_SLACK and _runs(child, command):
            return started + _TICK_ROUNDING
    return None


def _runs(pid: int, command: object) -> bool:
    """The shell's arguments contain the command, until the shell execs its last part."""
    wanted, running = _letters(str(command or "")), _letters("".join(command_line(pid)))
    return bool(wanted and running) and (wanted in running or wanted.endswith(running))


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text)
