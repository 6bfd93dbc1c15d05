"""What `install` and `uninstall` share: their arguments, and showing a change."""

import difflib
from typing import Annotated

import typer

from observers.cli.output import say
from observers.hosts import HOSTS, Host, find_host
from observers.install.connect import Change

HostArgument = Annotated[
    str | None, typer.Argument(metavar="[HOST]", help=f"One of: {', '.join(HOSTS)}.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the change, and make none.")]


DRY_RUN = "This is a dry run. Nothing was written."


def parse_host(name: str) -> Host:
    try:
        return find_host(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def install_command(host: Host, *, gate: bool) -> str:
    """Return what the user should type to install again."""
    return f"observers install {host.name}{' --gate' if gate else ''}"


def show(change: Change, dry_run: bool, done: str) -> None:
    """Print the change that would be made, or say that it was."""
    if not dry_run:
        say(done, "green")
        if change.before is not None:
            say(f"The file as it was is kept as {change.backup}.")
        return
    before, after = ((text or "").splitlines() for text in (change.before, change.after))
    for line in difflib.unified_diff(
        before, after, str(change.path), str(change.path), lineterm=""
    ):
        say(line, {"+": "green", "-": "red"}.get(line[0]))
    say(DRY_RUN)
