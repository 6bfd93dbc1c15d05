"""The options with which commands choose a part of the journal."""

from pathlib import Path

import typer

from observers.cli import options
from observers.journal.reader import Query
from observers.paths import Project
from observers.report import selection


def select(
    here: Project,
    *,
    session: str | None = None,
    last: bool = False,
    project: Path | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Query:
    """Check and parse the options, and return the entries that they mean."""
    if last and session is not None:
        raise typer.BadParameter("--last and --session each choose a session. Give one of them.")
    start, end = options.parse_time(since), options.parse_time(until)
    if start and end and start >= end:
        raise typer.BadParameter(f"--since {since} is not earlier than --until {until}.")
    return selection.select(
        here.folders, session=session, last=last, project=project, since=start, before=end
    )
