import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from observers.cli import needs, silence
from observers.cli.options import ProjectOption, SkillArgument, find_project
from observers.cli.output import say
from observers.errors import ObserversError
from observers.manifests.metadata import metadata_of
from observers.manifests.model import ENTRY_POINT
from observers.paths import Project, is_within, real
from observers.runtime.survey import SkillStatus, survey
from observers.trust import choices
from observers.trust.store import Grants, update_store
from observers.worker import packages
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
    declared: Annotated[
        bool, typer.Option("--needs", help="Grant what it asks for, and install its dependencies.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --needs: do not ask.")] = False,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Take back the grants named, or all if none is.")
    ] = False,
    project: ProjectOption = None,
) -> None:
    """Let one skill's code do more than read. With no flag, show what it may do."""
    here = find_project(project)
    status = survey(here, review=True).find(skill)
    paths = tuple(str(real(path.expanduser())) for path in write or ())
    asked = Grants(network, run, paths, tuple(env or ()))
    grants = status.grants
    if declared:
        if revoke or asked != Grants():
            raise typer.BadParameter("--needs goes alone. Give other flags in a second command.")
        grants = _meet_needs(status, here, yes)
    elif revoke or asked != Grants():
        if not revoke:
            _check(asked, here)
            if status.skill.bundled:
                raise ObserversError(f"{status.skill.label} is one of ours, and takes no grants.")
        with update_store(here) as store:
            change = choices.revoke if revoke else choices.grant
            change(store, status.identity, asked)
            grants = choices.grants_of(store, status.identity)
        if status.grants.packages != grants.packages:
            packages.tidy(here)
    allowed = silence.describe_grants(grants) or "nothing beyond reading"
    say(f"{status.skill.label} ({status.skill.path}) is allowed: {allowed}")
    if grants.packages:
        say(f"Installed for it: {', '.join(grants.packages.requirements)}")
    if unmet := needs.describe_unmet(status.skill, grants):
        say(f"It {unmet}", "yellow")


def _meet_needs(status: SkillStatus, project: Project, yes: bool) -> Grants:
    """Show, ask, install and grant. If any step fails, the skill has what it had."""
    skill = status.skill
    if status.state == "invalid":
        raise ObserversError(silence.explain(status))
    for problem in metadata_of(skill).problems:
        say(
            silence.describe_problem(replace(problem, file=str(skill.path / ENTRY_POINT))), "yellow"
        )
    asked, requirements = needs.asked(skill), metadata_of(skill).dependencies
    if asked == Grants() and not requirements:
        say(f"{skill.label} asks for nothing.")
        return status.grants
    _check(asked, project)
    say(f"{skill.label} ({skill.path}) asks", "bold")
    if flags := silence.describe_grants(asked):
        say(f"  to be allowed {flags}")
    if requirements:
        say(f"  for these packages, and those that they depend on: {', '.join(requirements)}")
    if not yes:
        _ask()
    with packages.changing(project):
        if requirements:
            asked = replace(asked, packages=packages.install(project, requirements))
        with update_store(project) as store:
            choices.grant(store, status.identity, asked)
            return choices.grants_of(store, status.identity)


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise ObserversError("There is no terminal to ask on, so nothing was allowed. Add `--yes`.")
    if not typer.confirm("Give it that?", err=True):
        raise ObserversError("Nothing was allowed.")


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
