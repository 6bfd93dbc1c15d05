import os
import socket
import subprocess
from functools import cache
from types import SimpleNamespace

import pytest

from observers.paths import Folders, Project
from observers.worker.proof import probe
from tests.support import write


@cache
def gaps():
    return probe(Project.find(".", Folders.find())).gaps


@pytest.fixture(autouse=True)
def kernel_confinement(request, home):
    """Tests marked `kernel` need Landlock and seccomp. CI may not go without them."""
    if request.node.get_closest_marker("kernel") and gaps():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("; ".join(gaps()))


@pytest.fixture
def world(home, project, tmp_path, tmp_path_factory):
    """Files, loopback listeners and a process that the test made, for a worker to reach for."""
    (tmp_path / "out").mkdir()
    sockets = tmp_path_factory.mktemp("s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
        subprocess.Popen(["sleep", "300"], env={"HIDDEN": "1"}) as other,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(sockets / "u"))
        unix.listen()
        datagram.bind(str(sockets / "d"))
        yield SimpleNamespace(
            home=home,
            project=project,
            out=tmp_path / "out",
            file=write(project / "file.txt", "text"),
            key=write(home / ".ssh/id", "private"),
            tcp=tcp.getsockname(),
            udp=udp.getsockname(),
            unix=unix.getsockname(),
            datagram=datagram.getsockname(),
            pid=other.pid,
        )
        other.kill()
