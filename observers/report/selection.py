"""From the way in which a user names a session or a project to the journal's entries."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from observers.errors import ObserversError
from observers.journal import reader
from observers.journal.reader import Query
from observers.paths import Folders, Project, real
from observers.trust.decide import repository_of_worktree
from observers.util import files

_NAMED = 5


def select(
    folders: Folders,
    *,
    session: str | None = None,
    last: bool = False,
    project: str | os.PathLike[str] | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
) -> Query:
    """Return the entries meant. Every command and function chooses entries through this.

    `session` may be the start of an id. `project` is any folder of one, and takes in its worktrees.
    """
    journal, query = folders.journal_file, Query(since=since, before=before)
    if session is not None:
        query = replace(query, session=session and _whole_id(journal, session))
    if project is not None:
        # A project that has been deleted is still in the journal, under the root that it had.
        root = Project.find(project, folders).root if os.path.isdir(project) else real(project)
        query = replace(query, project=str(root), worktrees=_worktrees(journal, root))
    return replace(query, session=reader.latest_session(journal, query)) if last else query


def _whole_id(journal: Path, prefix: str) -> str:
    found = reader.sessions_from(journal, prefix, _NAMED + 1)
    # Or purging "s1" a second time would erase "s10".
    if reader.was_purged(journal, prefix):
        return prefix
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
