"""Turn a user's choice of session, project and time into a query of the journal."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from observers.errors import ObserversError
from observers.journal import reader
from observers.journal.reader import Query
from observers.paths import Folders, Project, real
from observers.trust.decide import listed_worktrees, repository_of_worktree

_MAX_LISTED = 5


def select(
    folders: Folders,
    *,
    session: str | None = None,
    last: bool = False,
    project: str | os.PathLike[str] | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
) -> Query:
    """Return the query for these filters. Every command and function selects through this.

    `session` may be the start of an id. `project` is any folder of one, and includes its worktrees.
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
    found = reader.sessions_from(journal, prefix, _MAX_LISTED + 1)
    # Or purging "s1" a second time would erase "s10".
    if reader.was_purged(journal, prefix):
        return prefix
    if len(found) > 1 and prefix not in found:
        some = ", ".join(found[:_MAX_LISTED]) + (", and more" if found[_MAX_LISTED:] else "")
        raise ObserversError(f"{prefix!r} starts more than one session's id: {some}. Give more.")
    return found[0] if found else prefix


def _worktrees(journal: Path, root: Path) -> tuple[str, ...]:
    """Return the worktrees that git knows of, and deleted ones that agents made in `root`."""
    found = set()
    for tree in listed_worktrees(root):
        with suppress(OSError):
            if not tree.exists() or repository_of_worktree(tree) == root:
                found.add(str(tree))
    for inner in reader.projects_from(journal, os.path.join(root, "")):
        if "worktrees" in inner.removeprefix(str(root)) and not os.path.exists(inner):
            found.add(inner)
    return tuple(sorted(found))
