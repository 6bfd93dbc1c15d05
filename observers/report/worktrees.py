"""Which repository each recorded project is a worktree of. Trust has its own, stricter rule."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from observers.trust.decide import listed_worktrees
from observers.util import git
from observers.util.folders import is_local

# `app/.claude/worktrees/x`, `app/.worktrees/x` and `app.worktrees/x`, with either separator.
_DEDICATED = re.compile(r"(.+?)(?:[/\\]\.\w+[/\\-]|[/\\]?\.)worktrees[/\\](.+)")
# `app/worktrees/x` and `app-worktrees/x`. These may as well hold the worktrees of many projects.
_PLAIN = re.compile(r"(.+?[/\\_-])worktrees[/\\].+")
_HOME = re.compile(r"/root|(?:[A-Za-z]:)?[/\\](?:home|Users)[/\\][^/\\]+")


def repositories(roots: Iterable[str], home: Path) -> dict[str, str]:
    """Map each root, and each worktree that git lists for one, to its repository.

    Git's files decide. For a folder that is gone or on another machine, its path does. A root that
    is not a worktree maps to itself.
    """
    roots = set(roots)
    found = {root: _read_repository(root) for root in roots}
    for owner in sorted(set(filter(None, found.values()))):
        for tree in map(str, listed_worktrees(Path(owner))):
            found[tree] = _read_repository(tree) if os.path.exists(tree) else owner
    return {
        root: owner or _repository_in_path(root, roots, str(home)) or root
        for root, owner in found.items()
    }


def _read_repository(root: str) -> str | None:
    return git.repository(root) if is_local(root) else None


def _repository_in_path(root: str, roots: set[str], home: str) -> str | None:
    def is_home(folder: str) -> bool:
        return folder == home or bool(_HOME.fullmatch(folder))

    if dedicated := _DEDICATED.fullmatch(root):
        owner, rest = dedicated.groups()
        if is_home(owner):
            return _repository_named(PureWindowsPath(rest).parts[:2], owner, roots)
        return _read_repository(owner) or owner
    if plain := _PLAIN.fullmatch(root):
        ends = [match.start() for match in re.finditer(r"[/\\]|.$", plain[1])]
        for folder in (root[:end] for end in reversed(ends)):
            if is_home(folder):
                break
            if is_local(folder) and os.path.exists(folder):
                if owner := git.repository(folder):
                    return owner
            elif folder in roots:
                return folder
    return None


def _repository_named(names: tuple[str, ...], home: str, roots: set[str]) -> str | None:
    """Some agents keep worktrees in the home folder, as `ID/NAME` or `NAME/ID`."""
    matches = {
        _read_repository(root) or root
        for root in roots
        if PureWindowsPath(root).name in names
        and PureWindowsPath(root).is_relative_to(home)
        and not _DEDICATED.fullmatch(root)
    }
    return matches.pop() if len(matches) == 1 else None
