from typing import Annotated

import typer

from observers.cli import state_view
from observers.cli.options import ProjectOption, SkillArgument, find_project


def command(
    skill: SkillArgument,
    key: Annotated[str | None, typer.Argument(metavar="[KEY]", help="Only this value.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Erase the whole store.")] = False,
    project: ProjectOption = None,
    # It always prints JSON, and takes the flag that other commands need for that.
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print, as JSON, what a skill has kept in its store."""
    if clear and key is not None:
        raise typer.BadParameter("--clear erases the whole store. Leave out KEY.")
    state_view.show(find_project(project), skill, key, clear=clear)
