"""The record of what `observers install` has done.

The daemon reads it to notice an upgrade, and the search for skills to learn of moved folders.
"""

import msgspec

from observers.daemon.layout import Layout
from observers.util import files

VERSION = 1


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


def read_installs(layout: Layout) -> Installs:
    try:
        return msgspec.json.decode(files.read_regular(layout.installs), type=Installs)
    except (OSError, ValueError):
        return Installs()
