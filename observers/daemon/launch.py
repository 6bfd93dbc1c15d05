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
from observers.util import files, python

#: A smaller journal has too few entries for a report to keep its figures.
_LARGE_JOURNAL_BYTES = 8 << 20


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


def tally_ahead(layout: Layout) -> None:
    """Start on the next report's figures. If that fails, the report itself works them out."""
    with suppress(OSError):
        if layout.folders.journal_file.stat().st_size >= _LARGE_JOURNAL_BYTES:
            subprocess.Popen(python.command("observers.report.ahead", *layout.arguments()))


def main() -> None:
    # Our stdin is the wake pipe. While the daemon holds it, no hook starts another.
    spawn(Layout.from_arguments(sys.argv[1:]), stdin=None)
