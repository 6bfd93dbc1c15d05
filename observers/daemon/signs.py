"""What an agent's child processes show, and its hooks do not."""

import os
import re
from datetime import UTC, datetime, timedelta

from observers.daemon import processes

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
