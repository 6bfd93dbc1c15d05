"""Bringing installed scripts, shims and commands up to date.

Usage: python -m observers.install.migrate HOME CONFIG STATE SITE

Only Claude Code's commands change, and it needs no approval of them.
"""

import sys
from contextlib import suppress
from pathlib import Path

from observers.daemon.installs import is_old_script, is_old_shim, read_installs
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.hosts import HOSTS, Host
from observers.install import scripts
from observers.install.connect import Change, apply_change, as_written_today, check_writable
from observers.install.settings import SettingsFile
from observers.paths import real
from observers.util import files


def migrate_hooks(layout: Layout) -> None:
    """Rewrite each outdated file, if it runs this installation. `doctor` notes any other."""
    installs = read_installs(layout)
    if not installs.runs_this_python:
        return
    for path, installed in installs.files.items():
        with suppress(KeyError, OSError, ObserversError):
            _migrate(layout, HOSTS[installed.host], Path(path))


def _migrate(layout: Layout, host: Host, path: Path) -> None:
    for target, data in scripts.scripts(layout, host, gate=True).items():
        if is_old_script(target):
            files.write_atomic(target, data)
    file = SettingsFile(host, path)
    if not file.ours:
        return
    if is_old_shim(path):
        hooks, _ = as_written_today(layout, host, file)
        files.write_atomic(real(path), file.with_hooks(hooks).encode())
    # The scripts come first, as a new command needs them.
    change = Change(path, file.text, file.with_commands(scripts.replaced_commands(layout, host)))
    check_writable(change)
    apply_change(change)


if __name__ == "__main__":
    migrate_hooks(Layout.from_arguments(sys.argv[1:]))
