"""What `observers` takes and says before any command."""

from typing import Annotated

import typer

import observers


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
