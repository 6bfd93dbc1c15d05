from typing import Annotated

import typer

from observers.cli import options, search_view


def command(
    text: Annotated[
        str,
        typer.Argument(
            metavar="[TEXT]",
            help="Plain text, in any case. Put `--` before a text that starts with a dash.",
            show_default=False,
        ),
    ] = "",
    file: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="Only sessions that changed this file: a path or its end."
        ),
    ] = None,
    project: options.ProjectFilter = None,
    since: options.SinceOption = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every match, as --json does.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Find past sessions by their prompts, answers, commands and changed files."""
    if file == "" or not (text or file or project or since):
        raise typer.BadParameter("Give a TEXT to look for, or --file with a path.")
    search_view.show(
        text,
        file=file,
        project=None if project is None else str(project),
        since=options.parse_time(since),
        everything=everything,
        as_json=as_json,
    )
