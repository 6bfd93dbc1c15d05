"""The options with which commands choose a part of the journal."""

from pathlib import Path

import typer
from msgspec.structs import replace

from observers.cli import options
from observers.journal.reader import Query, latest_session
from observers.paths import Project
from observers.report.selection import resolve


def select(
    here: Project,
    *,
    session: str | None = None,
    last: bool = False,
    project: Path | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Query:
    """Return the entries meant. A session's id may be cut short, and a project has worktrees."""
    if last and session is not None:
        raise typer.BadParameter("--last and --session each choose a session. Give one of them.")
    query = Query(
        session=session,
        project=options.project_filter(project),
        since=options.parse_time(since),
        before=options.parse_time(until),
    )
    if query.since and query.before and query.since >= query.before:
        raise typer.BadParameter(f"--since {since} is not earlier than --until {until}.")
    query = resolve(here.folders.journal_file, query)
    if last:
        return replace(query, session=latest_session(here.folders.journal_file, query))
    return query
