from typing import Annotated

import typer

from observers.cli import options, status_line, status_table, status_watch
from observers.cli.selection import select
from observers.errors import ObserversError


def command(
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep it up to date, until q or Ctrl-C.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also show the sessions that ended or crashed today.")
    ] = False,
    line: Annotated[
        bool, typer.Option("--line", help="Print one short line, for a tmux bar or a prompt.")
    ] = False,
    project: options.ProjectFilter = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show which of your agents are working, waiting for you, or idle."""
    if line and as_json:
        raise ObserversError("--line and --json are two formats. Give one of them.")
    roots = None
    if project is not None:
        query = select(options.find_project(project), project=project)
        roots = {str(query.project), *query.worktrees}
    board = status_table.board(ended=everything, projects=roots)
    if line:
        (status_watch.watch_line if watch else status_line.show)(board)
    else:
        (status_watch.watch if watch else status_table.show)(board, as_json=as_json)
