import sys
from typing import Annotated

import typer

from observers.cli import options
from observers.cli.output import say
from observers.daemon import spool
from observers.errors import ObserversError
from observers.journal import reader
from observers.journal.purge import purge
from observers.paths import Folders


def command(
    project: options.ProjectFilter = None,
    session: options.SessionOption = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Only what is older: 30m, 2h, 7d or 2026-01-31."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase the journal with its lasting usage, or one project, session or age of it."""
    folders = Folders.find()
    query = reader.Query(
        project=options.project_filter(project),
        session=session,
        before=options.parse_time(older_than),
    )
    everything = query == reader.Query()
    ask = everything and not yes and sys.stdin and sys.stdin.isatty()
    if ask and not typer.confirm("Erase the whole journal, for every project?", err=True):
        raise ObserversError("Nothing was erased.")
    erased = purge(folders.journal_file, query)
    if everything:
        for damaged in folders.state.glob(f"{folders.journal_file.name}.corrupt-*"):
            damaged.unlink()
        spool.erase_set_aside(folders)
    entries = "entry" if erased == 1 else "entries"
    say("Erased the journal." if erased is None else f"Erased {erased:,} {entries}.")
