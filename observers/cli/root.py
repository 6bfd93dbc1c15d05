"""The top level of `observers`: `--version`, and the layout of `--help`."""

from itertools import groupby
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import observers


class ByTask(TyperGroup):
    """Keeps the panels of `--help`, and whole sentences, when it goes to a pipe."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        for panel, names in groupby(commands, lambda name: commands[name].rich_help_panel):
            with formatter.section(panel):
                formatter.write_dl([(n, commands[n].get_short_help_str(200)) for n in names])


def _show_version(asked: bool) -> None:
    if asked:
        print(f"observers {observers.__version__}")
        raise typer.Exit


def root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Trust-scoped, read-only observers for agent skills. Start with `observers demo`."""
