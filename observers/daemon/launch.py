"""Starting the daemon: in a session of its own, away from the project, with a clean environment.

The hook runs this with the agent's environment, because the variables that skills have been
granted must be picked from it. The daemon is a new program image that never held the rest.
"""

import os
import subprocess
import sys
from contextlib import suppress

from observers.daemon.environment import for_daemon
from observers.daemon.layout import Layout
from observers.util import files


def spawn(layout: Layout) -> "subprocess.Popen[bytes]":
    """Start a daemon, which ends at once if another is serving."""
    files.make_private_dir(layout.daemon)
    with open(layout.start_log, "wb") as log:
        return subprocess.Popen(
            _command(layout),
            env=for_daemon(layout.folders, os.environ),
            cwd=os.sep,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )


def _command(layout: Layout) -> list[str]:
    return [sys.executable, "-I", "-m", "observers.hosts.daemon", *layout.arguments()]


def main() -> None:
    with suppress(OSError):
        os.setsid()
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    layout = Layout.from_arguments(sys.argv[1:])
    os.execve(sys.executable, _command(layout), for_daemon(layout.folders, os.environ))
