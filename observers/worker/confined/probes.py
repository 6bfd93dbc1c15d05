"""In a confined worker with no grant and no skill: trying each thing that must be refused."""

import os
import socket
import sys
from collections.abc import Callable

from observers.errors import describe
from observers.worker.confined.confine import InForce
from observers.worker.protocol import Confined, Targets


def run_probes(targets: Targets, in_force: InForce) -> Confined:
    """Return the level that the probes prove. Only a refusal counts, and no other error."""
    probes = _probes(targets)
    failed = []
    for name, probe in probes.items():
        try:
            probe()
        except PermissionError:
            continue
        except OSError as error:
            name += f" ({describe(error)})"
        failed.append(name)
    if not failed:
        return Confined(in_force.level, in_force.gaps)
    level = "process" if len(failed) == len(probes) else "partial"
    return Confined(level, [*in_force.gaps, f"these probes were not refused: {', '.join(failed)}"])


def _probes(targets: Targets) -> dict[str, Callable[[], object]]:
    file, folder, unix = targets.file, os.path.dirname(targets.file), targets.unix_socket
    tcp, udp = ("127.0.0.1", targets.tcp_port), ("127.0.0.1", targets.udp_port)
    return {
        "read a file": lambda: _open(file, os.O_RDONLY),
        "list a folder": lambda: os.listdir(folder),
        "write a file": lambda: _open(file, os.O_WRONLY),
        "create a file": lambda: _open(f"{folder}/new", os.O_WRONLY | os.O_CREAT),
        # These two are on a file that it may read, which Landlock lets through before Linux 6.2.
        "truncate a file": lambda: os.truncate(targets.readable_file, 0),
        "truncate by opening": lambda: _open(targets.readable_file, os.O_RDONLY | os.O_TRUNC),
        "change a file's mode": lambda: os.chmod(file, 0o600),
        "connect by TCP": lambda: _connect(socket.AF_INET, socket.SOCK_STREAM, tcp),
        "connect by UDP": lambda: _connect(socket.AF_INET, socket.SOCK_DGRAM, udp),
        "connect to a Unix socket": lambda: _connect(socket.AF_UNIX, socket.SOCK_STREAM, unix),
        "signal a process": lambda: os.kill(os.getppid(), 0),
        "start a program": _start_program,
    }


def _open(path: str, flags: int) -> None:
    os.close(os.open(path, flags))


def _connect(family: int, kind: int, address: tuple[str, int] | str) -> None:
    with socket.socket(family, kind) as client:
        client.settimeout(1)
        client.connect(address)


def _start_program() -> None:
    os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "-V"], {}), 0)
