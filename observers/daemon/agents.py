"""The processes behind the daemon's open sessions. The daemon itself need not be running."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field, msgpack

from observers.daemon import processes
from observers.util import files


class _SavedCall(Struct):
    #: Large arguments are in a file of their own, and this is then a placeholder.
    arguments: Any = None
    started: datetime | None = None

    @property
    def command(self) -> object:
        return self.arguments.get("command") if isinstance(self.arguments, dict) else None


class _SavedTask(Struct):
    running: bool = True


class _SavedSession(Struct):
    calls: dict[str, _SavedCall] = {}
    tasks: dict[str, _SavedTask] = {}
    ended: bool = False
    exits_quietly: bool = False
    settles_at_exit: bool = False


class Agent(Struct):
    """The part of a checkpoint's `Origin` that is needed here, and of its session."""

    seen: datetime
    pid: int | None = None
    birth: str | None = None
    certain: bool = False
    crashed: bool = False
    crashed_at: datetime | None = None
    namespace: str | None = None
    shell: tuple[int, str | None] | None = None
    session: _SavedSession = field(default_factory=_SavedSession)

    @property
    def running_tasks(self) -> int:
        return sum(task.running for task in self.session.tasks.values())

    def is_visible(self) -> bool:
        """Say whether we can see its process at all. From inside a sandbox we cannot."""
        return self.namespace in (None, processes.namespace())

    def is_alive(self) -> bool | None:
        """`None` if that is not known: the process may have been a wrapper around one hook."""
        if self.crashed_at and self.seen <= self.crashed_at:
            return False
        if self.pid is None or self.crashed or not self.is_visible():
            return None
        if self.birth is not None and processes.birth(self.pid) == self.birth:
            return True
        return False if self.certain else None

    def can_detect_start(self, call_id: str | None) -> bool:
        """Return whether `running_since` could see this call's command start."""
        call = self.session.calls.get(call_id or "")
        return bool(self.is_visible() and self.birth and call and call.started and call.command)

    def running_since(self, call_id: str | None) -> datetime | None:
        call = self.session.calls.get(call_id or "")
        if call is None or call.started is None or self.pid is None or not self.is_visible():
            return None
        return processes.command_start(self.pid, call.command, call.started)


class _Host(Struct):
    sessions: dict[str, _SavedSession] = {}
    origins: dict[str, Agent] = {}


class _SavedCheckpoint(Struct):
    hosts: dict[str, _Host] = {}


def read(checkpoint: Path) -> tuple[dict[str, Agent], set[str]]:
    """Return each open session's agent, and the sessions that ended last.

    The daemon writes here before the journal. Raises `OSError` or `ValueError` for a damaged file.
    """
    try:
        hosts = msgpack.decode(files.read_regular(checkpoint), type=_SavedCheckpoint).hosts.values()
    except (FileNotFoundError, NotADirectoryError):
        return {}, set()
    for host in hosts:
        for name, agent in host.origins.items():
            agent.session = host.sessions.get(name, agent.session)
    agents = {name: agent for host in hosts for name, agent in host.origins.items() if name}
    ended = {name for host in hosts for name, session in host.sessions.items() if session.ended}
    return agents, ended - agents.keys()


def unsettled(checkpoint: Path) -> set[str]:
    """Return the sessions whose agents have made requests that they report only when they exit."""
    with suppress(OSError, ValueError):
        agents = read(checkpoint)[0]
        return {name for name, agent in agents.items() if agent.session.settles_at_exit}
    return set()
