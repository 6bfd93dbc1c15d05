"""The starter `hooks.yml`, and the example guard that it names."""

import json
import os
import shlex
from pathlib import Path

from observers.errors import ObserversError
from observers.hooks.file import VERSION
from observers.paths import Folders
from observers.util import files

_HOOKS = """\
# Your shell hooks. Each gets the event as JSON on stdin, with the project's path in `project`.
# It runs in the project's folder if you trust the project, and otherwise in an empty one.
# Exit 0 allows. Exit 2 on a Before event denies, with stdout as the reason.
# Anything else is logged, and allows. After an edit, run: observers hooks verify
version: {version}
hooks:
  before_tool_use:
    - name: guard
      command: {command}
      timeout: 10

#  on_complete:
#    - command: notify-send "The agent has finished"
"""

_GUARD = r"""#!/bin/sh
# An example guard: it denies a tool call that would remove / or your home folder.
# Matching text catches accidents. It will not stop a command that is written to get past it.
if grep -Eq '\brm +(-[-a-zA-Z]+ +)+(/|~/?|\$HOME/?)\*?([ ";&|]|\\[n"])'; then
    echo "Removing / or the home folder is not allowed."
    exit 2
fi
"""


def write_starter(folders: Folders) -> tuple[Path, Path]:
    """Write both files and return their paths, or neither if one of them exists."""
    hooks, guard = folders.hooks_file, folders.config / "hooks" / "guard.sh"
    for path in (hooks, guard):
        if os.path.lexists(path):
            raise ObserversError(f"{path} already exists. Edit it, or move it away to start again.")
    command = shlex.quote(str(guard))
    if guard.is_relative_to(folders.home):  # So that the file can be copied to another machine.
        command = f"~/{shlex.quote(str(guard.relative_to(folders.home)))}"
    text = _HOOKS.format(version=VERSION, command=json.dumps(command, ensure_ascii=False))
    files.write_atomic(guard, _GUARD.encode(), 0o700)
    files.write_atomic(hooks, text.encode(errors="surrogateescape"))
    return hooks, guard
