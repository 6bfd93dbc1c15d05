"""The path of a file that an agent has edited."""

import os

from observers.paths import is_local


def edited_path(cwd: str | None, path: str) -> str:
    """Return `path` made absolute. Under a `cwd` from another system, it stays as it is."""
    return os.path.normpath(os.path.join(cwd, path)) if cwd and is_local(cwd) else path
