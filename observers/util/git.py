"""Reading the current branch from a repository's files. Git is not run."""

import os
from contextlib import suppress
from pathlib import Path

from observers.util import files
from observers.util.values import as_text


def branch(folder: str | os.PathLike[str]) -> str | None:
    """Return the Git branch that is checked out in `folder`, if one is."""
    for root in (Path(folder), *Path(folder).parents):
        git = root / ".git"
        if os.path.lexists(git):
            with suppress(OSError, ValueError):
                if git.is_file():  # A worktree or a submodule.
                    git = root / _first_line(git).removeprefix("gitdir: ")
                _, found, name = _first_line(git / "HEAD").partition("ref: refs/heads/")
                # A repository that keeps its references in a table has a placeholder here.
                return as_text(name) if found and name != ".invalid" else None
            break
    return None


def _first_line(path: Path) -> str:
    return os.fsdecode(files.read_regular(path, 4096)).partition("\n")[0].strip()
