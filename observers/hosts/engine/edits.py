"""The paths that a transcript names, which may be those of another system."""

import os

from observers.util.folders import is_local


def local_folder(cwd: str | None) -> str | None:
    """Return a session's folder, unless it is one of another system, such as `C:\\code` here."""
    return cwd if cwd and is_local(cwd) else None


def edited_path(cwd: str | None, path: str) -> str:
    """Return `path` made absolute. Under a `cwd` of another system, it stays as it is."""
    folder = local_folder(cwd)
    return os.path.normpath(os.path.join(folder, path)) if folder else path
