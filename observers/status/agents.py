"""The processes behind the daemon's open sessions. The daemon itself need not be running."""

from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, msgpack

from observers.daemon import processes
from observers.util import files


class _SavedCall(Struct):
    #: Large arguments are in a file of their own, and this is then a placeholder.
    arguments: Any = None
    started: datetime | None = None

    @property
    def command(self) -> object:
        return self.arguments.get("command") if isinstance(self.arguments, dict) else None


class Agent(Struct):
    """The part of a checkpoint's `Origin` that is needed here, and its session's open calls."""

    seen: datetime
    pid: int | None = None
    birth: str | None = None
    certain: bool = False
    crashed: bool = False
    crashed_at: datetime | None = None
    calls: dict[str, _SavedCall] = {}

    def is_alive(self) -> bool | None:
        """`None` if that is not known: the process may have been a wrapper around one hook."""
        if self.crashed_at and self.seen <= self.crashed_at:
            return False
        if self.pid is None or self.crashed:
            return None
        if self.birth is not None and processes.birth(self.pid) == self.birth:
            return True
        return False if self.certain else None

    def can_detect_start(self, call_id: str | None) -> bool:
        """Return whether `running_since` could see this call's command start."""
        call = self.calls.get(call_id or "")
        return bool(self.birth and call and call.started and call.command)

    def running_since(self, call_id: str | None) -> datetime | None:
        call = self.calls.get(call_id or "")
        if call is None or call.started is None or self.pid is None:
            return None
        return processes.command_start(self.pid, call.command, call.started)


class _SavedSession(Struct):
    calls: dict[str, _SavedCall] = {}
    ended: bool = False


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
            agent.calls = host.sessions.get(name, _SavedSession()).calls
    agents = {name: agent for host in hosts for name, agent in host.origins.items() if name}
    ended = {name for host in hosts for name, session in host.sessions.items() if session.ended}
    return agents, ended - agents.keys()
