"""Starting the daemon: in a session of its own, away from the project, with a clean environment.

The hook runs this with the agent's environment, because the variables that skills have been
granted must be picked from it. The daemon is a new program image that never held the rest.
"""

import os
import subprocess
import sys

from observers.daemon.environment import for_daemon
from observers.daemon.layout import Layout
from observers.util import files, python


def spawn(layout: Layout, stdin: int | None = subprocess.DEVNULL) -> "subprocess.Popen[bytes]":
    """Start a daemon, which ends at once if another is serving. It inherits no other descriptor."""
    files.make_private_dir(layout.daemon)
    with open(layout.start_log, "wb") as log:
        return subprocess.Popen(
            python.command("observers.hosts.daemon", *layout.arguments()),
            env=for_daemon(layout.folders, os.environ),
            cwd=os.sep,
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )


def main() -> None:
    # Our stdin is the wake pipe. While the daemon holds it, no hook starts another.
    spawn(Layout.from_arguments(sys.argv[1:]), stdin=None)
