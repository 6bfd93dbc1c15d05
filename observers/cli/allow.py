import re
from pathlib import Path
from typing import Annotated

import typer

from observers.cli import silence
from observers.cli.options import ProjectOption, SkillArgument, find_project
from observers.cli.output import say
from observers.errors import ObserversError
from observers.paths import Project, is_within, real
from observers.runtime.survey import survey
from observers.trust import choices
from observers.trust.store import Grants, update_store
from observers.worker.policy import private_folders


def command(
    skill: SkillArgument,
    network: Annotated[bool, typer.Option("--network", help="Open sockets.")] = False,
    write: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Read and write this file or folder. Repeatable."),
    ] = None,
    run: Annotated[bool, typer.Option("--exec", help="Start programs, confined alike.")] = False,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="See this variable. Repeatable.")
    ] = None,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Take back the grants named, or all if none is.")
    ] = False,
    project: ProjectOption = None,
) -> None:
    """Let one skill's code do more than read. With no flag, show what it may do."""
    here = find_project(project)
    status = survey(here).find(skill)
    paths = tuple(str(real(path.expanduser())) for path in write or ())
    asked = Grants(network, run, paths, tuple(env or ()))
    grants = status.grants
    if revoke or asked != Grants():
        if not revoke:
            _check(asked, here)
            if status.skill.bundled:
                raise ObserversError(f"{status.skill.label} is one of ours, and takes no grants.")
        with update_store(here) as store:
            change = choices.revoke if revoke else choices.grant
            change(store, status.identity, asked)
            grants = choices.grants_of(store, status.identity)
    allowed = silence.describe_grants(grants) or "nothing beyond reading"
    say(f"{status.skill.label} ({status.skill.path}) is allowed: {allowed}")


def _check(asked: Grants, project: Project) -> None:
    for name in asked.env:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ObserversError(f"{name!r} is not a variable's name. Give the name alone.")
    ours = (project.folders.state, project.folders.config)
    for path in map(Path, asked.write):
        if not path.exists():
            raise ObserversError(f"{path} does not exist. Create it first, or name its folder.")
        holds = [each for each in private_folders(project.folders) if is_within(each, path)]
        if guarded := holds or [each for each in ours if is_within(path, each)]:
            raise ObserversError(
                f"{path} cannot be granted: it would open {guarded[0]}, and with it the trust "
                "store or your settings. Name a narrower folder."
            )
