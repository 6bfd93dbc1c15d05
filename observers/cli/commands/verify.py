import os
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from observers.cli import silence
from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json
from observers.errors import ObserversError
from observers.manifests.code import with_code
from observers.manifests.discover import Discovery
from observers.manifests.model import Problem, Skill
from observers.paths import PROJECT_SKILL_FOLDERS, Project
from observers.runtime.survey import survey
from observers.util.text import count


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH...]", help="Manifests, or folders to search. Default: all that is found."
        ),
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check manifests and code without running anything. Exits 1 on a problem."""
    here = find_project(project)
    skills, warnings, problems = _named(paths, here) if paths else _all(here)
    problems += [problem for skill in skills for problem in silence.problems_of(skill)]
    faults = len(warnings) + sum(problem.severity != "note" for problem in problems)
    if as_json:
        checked = [str(skill.manifest) for skill in skills]
        found = msgspec.to_builtins(problems)
        say_json({"ok": not faults, "checked": checked, "problems": found, "warnings": warnings}, 2)
    else:
        for line in (*warnings, *map(str, problems)):
            say(line)
        summary = f"{count(len(skills), 'manifest')} checked, {count(faults, 'problem')}."
        say(summary, "red" if faults else "green")
    raise typer.Exit(1 if faults else 0)


def _all(project: Project) -> tuple[list[Skill], list[str], list[Problem]]:
    found = survey(project, review=True)
    statuses = [status for status in found.statuses if not status.skill.bundled]
    shadowed = [
        Problem(1, f"it is shadowed: {s.reason}", file=str(s.skill.manifest))
        for s in statuses
        if s.state == "shadowed" and not s.is_spare
    ]
    return [status.skill for status in statuses], found.warnings, shadowed


def _named(paths: list[Path], project: Project) -> tuple[list[Skill], list[str], list[Problem]]:
    discovery = Discovery(project)
    for path in paths:
        if not path.exists():
            raise ObserversError(f"{path} does not exist.")
        folder = Path(os.path.abspath(path if path.is_dir() else path.parent))
        for inner in filter(Path.is_dir, (folder / name for name in PROJECT_SKILL_FOLDERS)):
            discovery.search(inner, "project")
        discovery.search(folder, "project")
    return with_code(discovery.skills), discovery.warnings, []
