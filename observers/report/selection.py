"""Turn a user's choice of session, project and time into a query of the journal."""

import os
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from observers.errors import ObserversError
from observers.journal import reader
from observers.journal.reader import Query
from observers.paths import Folders, Project, real
from observers.report.worktrees import repositories

_MAX_LISTED = 5


def select(
    folders: Folders,
    *,
    session: str | None = None,
    last: bool = False,
    project: str | os.PathLike[str] | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
    roots: list[str] | None = None,
) -> Query:
    """Return the query for these filters. Every command and function selects through this.

    `session` may be the start of an id. `project` is any folder of one, and includes its worktrees.
    Those are looked for among `roots`, or else among the projects of every entry.
    """
    journal, query = folders.journal_file, Query(since=since, before=before)
    if session is not None:
        query = replace(query, session=session and _whole_id(journal, session))
    if project is not None:
        known = reader.projects(journal) if roots is None else roots
        root = _root(os.fspath(project), known, folders)
        owners = repositories([root, *known], folders.home)
        worktrees = sorted(tree for tree, owner in owners.items() if owner == root and tree != root)
        query = replace(query, project=root, worktrees=tuple(worktrees))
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


def _root(folder: str, known: list[str], folders: Folders) -> str:
    if os.path.isdir(folder):
        return str(Project.find(folder, folders).root)
    # A deleted project, or another machine's, is in the journal under the root that it had.
    return next((root for root in known if Path(root) == Path(folder)), str(real(folder)))
