"""The options with which commands choose a part of the journal."""

from pathlib import Path

import typer

from observers.cli import options
from observers.errors import ObserversError
from observers.journal import reader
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
    """Check and parse the options, and return the journal query for them."""
    if last and session is not None:
        raise typer.BadParameter("--last and --session each choose a session. Give one of them.")
    start, end = options.parse_time(since), options.parse_time(until)
    if start and end and start >= end:
        raise typer.BadParameter(f"--since {since} is not earlier than --until {until}.")
    return selection.select(
        here.folders, session=session, last=last, project=project, since=start, before=end
    )


def skill_label(selector: str, here: Project) -> str:
    """Return the `scope:name` for `--skill`. The skill may be of another project, or be gone."""
    # Imported late, so that `report --by` does not load them.
    from observers.manifests.model import SCOPES
    from observers.runtime.survey import fitting, survey

    found, journal = survey(here), here.folders.journal_file
    if selector.startswith(tuple(f"{scope}:" for scope in (*SCOPES, "host"))):
        meant = {s.skill.label for s in fitting(selector, found.statuses)}
        return meant.pop() if len(meant) == 1 else selector
    labels = (
        {s.skill.label for s in found.statuses if s.skill.name == selector}
        or reader.skill_labels(journal, selector)
        or {found.find(selector).skill.label}
    )
    if len(labels) > 1:
        raise ObserversError(f"{selector!r} fits more than one. Use {' or '.join(sorted(labels))}.")
    return labels.pop()
