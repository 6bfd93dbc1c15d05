"""The record of what `observers install` has done.

The daemon reads it to notice an upgrade, and the search for skills to learn of moved folders.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from observers.daemon.layout import Layout
from observers.util import files

VERSION = 1
#: The first line of each script. With a new format, the daemon rewrites installed scripts.
SCRIPT_HEADER = b"# Written by `observers install`, format 3. Edits are overwritten.\n"


class Installed(msgspec.Struct):
    """What a settings file held before `install`, so that `uninstall` can restore it."""

    host: str
    existed: bool = True
    keys: list[str] = []
    #: The project that the file's folder lay in. No other project takes skills from it.
    project: str = ""


class Installs(msgspec.Struct):
    """The installation that the hooks run, and each settings file that has them."""

    version: int = VERSION
    release: str = ""
    python: str = ""
    files: dict[str, Installed] = {}

    @property
    def runs_this_python(self) -> bool:
        return os.path.dirname(self.python) == os.path.dirname(sys.executable)


def read_installs(layout: Layout) -> Installs:
    try:
        return msgspec.json.decode(files.read_regular(layout.installs), type=Installs)
    except (OSError, ValueError):
        return Installs()


def has_old_format(path: Path) -> bool:
    """Say whether a file is a script or a shim of ours, of an earlier format."""
    with suppress(OSError):
        start = files.read_regular(path, 100)
        return any(b"`observers install`, format %d." % number in start for number in (1, 2))
    return False


def needs_migration(layout: Layout) -> bool:
    """Say whether a hook that runs this installation has a script or shim of an earlier format."""
    installs = read_installs(layout)
    return installs.runs_this_python and any(
        has_old_format(layout.script(installed.host)) or has_old_format(Path(path))
        for path, installed in installs.files.items()
    )
