from pathlib import Path
from typing import Annotated

import typer

from observers.cli import conversation_view, options
from observers.cli.output import say_json
from observers.cli.selection import select
from observers.errors import ObserversError
from observers.journal import reader


def command(
    session: Annotated[
        str | None, typer.Argument(metavar="[SESSION]", help="A session's id, or the start of it.")
    ] = None,
    last: Annotated[bool, typer.Option("--last", help="The latest session.")] = False,
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --last: the latest of this project.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print a session's conversation, and the command that resumes it."""
    if last == bool(session):
        raise typer.BadParameter("Give either a SESSION or --last. `observers search` finds one.")
    here = options.find_project(None)
    name = select(here, session=session or None, last=last, project=project).session
    if name is None:
        raise ObserversError(
            f"The journal has no session{f' of {project}' if project else ''}. "
            "`observers import` reads your agents' past sessions."
        )
    conversation = conversation_view.read(here.folders, name)
    if conversation is None and reader.was_purged(here.folders.journal_file, name):
        raise ObserversError(f"The session {name!r} was purged.")
    if conversation is None:
        raise ObserversError(
            f"No session's id starts with {name!r}. `observers search TEXT` finds a session."
        )
    if as_json:
        say_json(conversation)
    else:
        conversation_view.show(conversation)
