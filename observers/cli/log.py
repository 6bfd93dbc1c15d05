import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from observers import events
from observers.cli import options, silence
from observers.cli.output import say_entry, tell
from observers.errors import ObserversError
from observers.journal import reader
from observers.manifests.model import SCOPES
from observers.paths import Project
from observers.runtime.survey import Survey, survey

_OUR_RECORDS = ("failure", "dropped", "output")


def command(
    skill: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only what this skill saw and recorded.")
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this event or kind of record. Repeatable."),
    ] = None,
    session: options.SessionOption = None,
    since: options.SinceOption = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    project: options.ProjectFilter = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print the journal, oldest first."""
    here = options.find_project(project if project and project.is_dir() else None)
    journal = here.folders.journal_file
    names = [name for each in event or () for name in each.split(",")]
    records = [name for name in names if _is_record(name, journal)]
    query = reader.Query(
        events=tuple(options.parse_event(n).__name__ for n in names if n not in records),
        records=tuple(records),
        session=session,
        since=options.parse_time(since),
        project=options.project_filter(project),
    )
    if skill is not None:
        query = replace(query, skill=skill_label(skill, survey(here), journal))
    empty = True
    for row in (reader.follow if follow else reader.read)(journal, query):
        say_entry(row, as_json)
        empty = False
        if follow:
            sys.stdout.flush()
    if empty:
        _explain_nothing(here, query)


def skill_label(selector: str, found: Survey, journal: Path) -> str:
    """Return the `scope:name` meant. The skill may be of another project, or be gone."""
    if selector.startswith(tuple(f"{scope}:" for scope in (*SCOPES, "host"))):
        return selector
    labels = (
        {s.skill.label for s in found.statuses if s.skill.name == selector}
        or reader.skill_labels(journal, selector)
        or {found.find(selector).skill.label}
    )
    if len(labels) > 1:
        raise ObserversError(f"{selector!r} fits more than one. Use {' or '.join(sorted(labels))}.")
    return labels.pop()


def _is_record(name: str, journal: Path) -> bool:
    """A skill's own kind counts once the journal has one, so that a typo is still an error."""
    try:
        events.resolve(name)
    except ValueError:
        return name in _OUR_RECORDS or reader.has(journal, reader.Query(records=(name,)))
    return False


def _explain_nothing(project: Project, query: reader.Query) -> None:
    tell("The journal is empty." if query == reader.Query() else "Nothing in the journal matches.")
    for status in survey(project).statuses:
        if status.state != "active" and query.skill in (None, status.skill.label):
            tell(silence.explain(status))
    if silence.no_host_installed(project):
        tell(silence.NO_HOST)
