from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from observers.cli import options, silence
from observers.cli.output import say, say_json, table, tell
from observers.errors import ObserversError
from observers.hosts import HOSTS
from observers.journal.reader import Query, latest_session
from observers.paths import Project
from observers.report import tables
from observers.report.summary import read_summary
from observers.runtime.survey import survey
from observers.util import files

_COLOURS = {
    **dict.fromkeys(("error", "denied", "unresolved", "declining", "invalid"), "red"),
    **dict.fromkeys(("allowed", "resolved", "improving", "active"), "green"),
    **dict.fromkeys(("unknown", "interrupted", "untrusted", "changed"), "yellow"),
}
_HOW_TO_FILL = (
    "The journal is empty. To fill it, do one of these:",
    f"  observers install AGENT            then use the agent: {', '.join(HOSTS)}",
    "  observers replay FILE --record     for a recording",
    "  Runtime.load()                     in your own Python host",
)


def command(
    session: options.SessionOption = None,
    last: Annotated[bool, typer.Option("--last", help="Only the latest session.")] = False,
    since: options.SinceOption = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Up to this time, written as for --since.")
    ] = None,
    project: options.ProjectFilter = None,
    sessions: Annotated[bool, typer.Option("--sessions", help="List the sessions.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page with a timeline.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show where the time and money went, what failed, and what was allowed."""
    if last and session is not None:
        raise typer.BadParameter("--last and --session each choose a session. Give one of them.")
    here = options.find_project(project if project and project.is_dir() else None)
    query = Query(
        session=session,
        project=options.project_filter(project),
        since=options.parse_time(since),
        before=options.parse_time(until),
    )
    if query.since and query.before and query.since >= query.before:
        raise typer.BadParameter(f"--since {since} is not earlier than --until {until}.")
    if last:
        query = replace(query, session=latest_session(here.folders.journal_file, query))
    summary = read_summary(here, query) if html is None else _write_page(here, query, html)
    if as_json:
        say_json({"sessions": summary["sessions"]} if sessions else summary, indent=2)
    elif sessions:
        _print_sessions(summary)
    elif html is None and summary["totals"]["events"]:
        _print_tables(summary)
    for warning in summary["warnings"]:
        tell(warning)
    if not summary["totals"]["events"]:
        _explain_nothing(here, query)


def _write_page(here: Project, query: Query, file: Path) -> dict[str, Any]:
    from observers.report.page import read_page

    page, summary = read_page(here, query)
    try:
        # It holds what the journal does, so a new file is as private as the journal.
        with open(file, "wb", opener=files.private) as stream:
            stream.write(page.encode())
    except OSError as error:
        raise ObserversError(
            f"{file} cannot be written: {error.strerror}. Give --html a file in a folder of yours."
        ) from None
    tell(f"Wrote {file}. Open it in a browser.", None)
    return summary


def _print_tables(summary: dict[str, Any]) -> None:
    say(tables.subject(summary), "bold")
    say(tables.period(summary))
    for each in tables.tables(summary):
        say(f"\n{each.title}", "bold")
        _print(each)


def _print_sessions(summary: dict[str, Any]) -> None:
    if summary["sessions"]:
        _print(tables.sessions_table(summary["sessions"]))
    elif summary["totals"]["events"]:
        tell("None of these events has a `session_id`. `observers report` covers them.")


def _print(shown: tables.Table) -> None:
    table([name.upper() for name in shown.head], shown.rows, _COLOURS)
    if shown.note:
        say(shown.note, "dim")


def _explain_nothing(here: Project, query: Query) -> None:
    if query == Query() or not here.folders.journal_file.exists():
        for line in _HOW_TO_FILL:
            tell(line)
    else:
        tell("Nothing in the journal matches. `observers report --sessions` shows what it has.")
    for status in survey(here).statuses:
        if status.skill.bundled and status.state != "active":
            tell(silence.explain(status))
