from typing import Annotated

import typer

from observers.cli import state_view
from observers.cli.options import ProjectOption, SkillArgument, find_project


def command(
    skill: SkillArgument,
    key: Annotated[str | None, typer.Argument(metavar="[KEY]", help="Only this value.")] = None,
    here: Annotated[
        bool,
        typer.Option("--here", help="Only the value whose key is this project's root, or null."),
    ] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Erase the whole store.")] = False,
    project: ProjectOption = None,
    # It always prints JSON, and takes the flag that other commands need for that.
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print, as JSON, what a skill has kept in its store."""
    if clear and (here or key is not None):
        extra = "--here" if here else "KEY"
        raise typer.BadParameter(f"--clear erases the whole store. Leave out {extra}.")
    if here and key is not None:
        raise typer.BadParameter("--here stands for this project's key. Leave out KEY.")
    state_view.show(find_project(project), skill, key, clear=clear, this_project=here)
