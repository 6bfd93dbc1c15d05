"""From the way in which a user names a session or a project to the journal's entries."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from observers.errors import ObserversError
from observers.journal import reader
from observers.journal.reader import Query
from observers.paths import real
from observers.trust.decide import repository_of_worktree
from observers.util import files

_NAMED = 5


def resolve(journal: Path, query: Query) -> Query:
    """Return `query` with the whole id of its session, and the worktrees of its project."""
    if query.session:
        query = replace(query, session=_whole_id(journal, query.session))
    if query.project is not None:
        query = replace(query, worktrees=_worktrees(journal, Path(query.project)))
    return query


def _whole_id(journal: Path, prefix: str) -> str:
    found = reader.sessions_from(journal, prefix, _NAMED + 1)
    if len(found) > 1 and prefix not in found:
        some = ", ".join(found[:_NAMED]) + (", and more" if found[_NAMED:] else "")
        raise ObserversError(f"{prefix!r} starts more than one session's id: {some}. Give more.")
    return found[0] if found else prefix


def _worktrees(journal: Path, root: Path) -> tuple[str, ...]:
    """Return those that git knows of, and the deleted ones that agents had made inside `root`."""
    found = set()
    for pointer in root.glob(".git/worktrees/*/gitdir"):
        with suppress(OSError, ValueError):
            target = os.fsdecode(files.read_regular(pointer, 4096)).strip()
            tree = real(pointer.parent / target).parent
            if not tree.exists() or repository_of_worktree(tree) == root:
                found.add(str(tree))
    for inner in reader.projects_from(journal, os.path.join(root, "")):
        if "worktrees" in inner.removeprefix(str(root)) and not os.path.exists(inner):
            found.add(inner)
    return tuple(sorted(found))
