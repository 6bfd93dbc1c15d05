"""Bringing installed scripts and shims up to date. Those of format 1 give no granted variables.

Usage: python -m observers.install.migrate HOME CONFIG STATE SITE

The commands in agents' settings stay as they are, so no agent asks for a new approval.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from observers.daemon.installs import read_installs
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.hosts import HOSTS, Host
from observers.install.connect import as_written_today
from observers.install.settings import SettingsFile
from observers.paths import real
from observers.util import files

_FORMAT_1 = b"Written by `observers install`, format 1."


def migrate_hooks(layout: Layout) -> None:
    """Rewrite each file of format 1, if it runs this installation. `doctor` notes any other."""
    installs = read_installs(layout)
    if os.path.dirname(installs.python) != os.path.dirname(sys.executable):
        return
    for path, installed in installs.files.items():
        with suppress(KeyError, OSError, ObserversError):
            _migrate(layout, HOSTS[installed.host], Path(path))


def _migrate(layout: Layout, host: Host, path: Path) -> None:
    file = SettingsFile(host, path)
    if not file.ours:
        return
    hooks, contents = as_written_today(layout, host, file)
    if path.suffix == ".js":
        contents[real(path)] = (file.with_hooks(hooks) or "").encode()
    for target, data in contents.items():
        if _FORMAT_1 in files.read_regular(target, 100):
            files.write_atomic(target, data)


if __name__ == "__main__":
    migrate_hooks(Layout.from_arguments(sys.argv[1:]))
