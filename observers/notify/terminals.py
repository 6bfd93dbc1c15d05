"""Finding an agent's terminal, and opening it only while it is still that agent's.

This reads Linux's `/proc`. On other systems no process seems to have a terminal.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from observers.errors import ObserversError

CLOSED = "the agent's terminal has closed, or now runs another program"

_PTS_MAJOR = 136
_VARIABLES = ("HOME", "SSH_CONNECTION", "TERM", "TMUX")
#: A process's id and its start time, which together no later process has.
ProcessId = tuple[int, int]


class Tmux(Struct, frozen=True):
    server: ProcessId
    socket: str


class Terminal(Struct, frozen=True):
    device: int
    agent: ProcessId
    #: The leader of the terminal's session. While it lives, no other terminal gets the device.
    leader: ProcessId
    #: The process groups of the agent and of the shell that started it.
    groups: tuple[int, ...]
    tmux: Tmux | None = None
    over_ssh: bool = False
    #: Whether it would print an escape sequence as text.
    dumb: bool = False


class _Process(NamedTuple):
    id: ProcessId
    name: bytes
    state: bytes
    parent: int
    group: int
    session: int
    device: int
    foreground: int


def find(pid: int) -> Terminal | None:
    """Return the controlling terminal of a process, if it has one."""
    agent = _read(pid)
    leader = _read(agent.session) if agent and agent.device else None
    if agent is None or leader is None:
        return None
    lineage = list(_lineage(pid))
    variables = _variables(lineage)
    groups = dict.fromkeys(each.group for each in lineage if each.session == agent.session)
    return Terminal(
        agent.device,
        agent.id,
        leader.id,
        tuple(groups)[:2],
        tmux=_find_tmux(lineage),
        over_ssh="SSH_CONNECTION" in variables,
        dumb=variables.get("TERM") == "dumb",
    )


def find_for_hook(pid: int, home: Path, at: float) -> Terminal | None:
    """Like `find`, for the id in a payload of time `at`, which may now be another process's.

    That is so after a restart of the machine, or for a hook that ran in a container.
    """
    terminal = find(pid)
    if terminal is None:
        return None
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - terminal.agent[1] / os.sysconf("SC_CLK_TCK")
    started_later = time.time() - age > at + 1
    its_home = _variables(list(_lineage(pid))).get("HOME", "")
    return None if started_later or os.path.realpath(its_home) != str(home.resolve()) else terminal


def open_device(terminal: Terminal) -> int:
    """Return a descriptor whose writes never block, or raise `ObserversError`."""
    major, minor = os.major(terminal.device), os.minor(terminal.device)
    path = f"/dev/pts/{minor}" if major == _PTS_MAJOR else f"/dev/char/{major}:{minor}"
    if not _is_agents(terminal):
        raise ObserversError(CLOSED)
    descriptor = os.open(path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    # A container numbers its own terminals from 0 too.
    same_devices = major != _PTS_MAJOR or _pts_mount(terminal.leader[0]) == _pts_mount(os.getpid())
    if not (same_devices and _is_agents(terminal)):
        os.close(descriptor)
        raise ObserversError(CLOSED)
    return descriptor


def tmux_program(tmux: Tmux) -> str:
    """Return the server's own program. One on the PATH may be another version, or a project's."""
    if _find_again(tmux.server) is None:
        raise ObserversError(CLOSED)
    return f"/proc/{tmux.server[0]}/exe"


def is_computing(agent: ProcessId) -> bool:
    """Say whether a thread of the agent is running, and so may be halfway through drawing."""
    threads = Path(f"/proc/{agent[0]}/task").glob("*")
    with suppress(OSError):
        return any(each and each.state == b"R" for each in (_read(int(t.name)) for t in threads))
    return False


def _is_agents(terminal: Terminal) -> bool:
    """After the agent's end, as by a crash, that holds while the shell that ran it is in front."""
    leader, agent = _find_again(terminal.leader), _find_again(terminal.agent)
    if leader is None or leader.device != terminal.device:
        return False
    return bool(agent and agent.device == terminal.device) or leader.foreground in terminal.groups


def _find_tmux(lineage: list[_Process]) -> Tmux | None:
    """`TMUX` alone proves nothing: it is inherited, and a project's `.envrc` can set it."""
    for depth, process in enumerate(lineage):
        if process.name == b"tmux: server":
            # From the pane's first process on, whose variables tmux itself set.
            value = _variables(lineage[:depth][::-1]).get("TMUX", "")
            socket, *numbers = value.rsplit(",", 2)
            return Tmux(process.id, socket) if numbers[:1] == [str(process.id[0])] else None
    return None


def _variables(processes: list[_Process]) -> dict[str, str]:
    """Return `_VARIABLES`, and no other, from the first process that does not hide its own."""
    for process in processes:
        with suppress(OSError):
            data = Path(f"/proc/{process.id[0]}/environ").read_bytes()
            pairs = (pair.partition("=") for pair in data.decode(errors="replace").split("\0"))
            found = {name: value for name, _, value in pairs if name in _VARIABLES}
            if found:
                return found
    return {}


def _pts_mount(pid: int) -> list[bytes]:
    with suppress(OSError):
        mounts = map(bytes.split, Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines())
        return [fields[2] for fields in mounts if fields[4] == b"/dev/pts"][-1:]
    return []


def _lineage(pid: int) -> Iterator[_Process]:
    """Yield a process, and then its ancestors."""
    process = _read(pid)
    while process is not None:
        yield process
        process = _read(process.parent)


def _find_again(wanted: ProcessId) -> _Process | None:
    process = _read(wanted[0])
    return process if process and process.id == wanted and process.state != b"Z" else None


def _read(pid: int) -> _Process | None:
    try:
        start, _, rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
        state, *fields = rest.split()
        name = start.partition(b"(")[2]
        return _Process((pid, int(fields[18])), name, state, *map(int, fields[:5]))
    except (OSError, ValueError):
        return None
