"""The skill that the user names to `observers try`, which may lie outside any skills folder."""

import os
from pathlib import Path

from msgspec.structs import replace

from observers.errors import ObserversError
from observers.manifests.code import with_code
from observers.manifests.discover import MANIFEST_NAMES
from observers.paths import Project, real
from observers.runtime.survey import SkillStatus, Survey, fitting, survey
from observers.trust.choices import Access


def find_to_try(project: Project, selector: str) -> tuple[Survey, SkillStatus]:
    """Return the skill of that name, or the one at that path.

    Naming a path is consent to run the code there, unless its project is denied or the skill is
    disabled. Code that is not approved gets no grants and no settings.
    """
    found = survey(project)
    if fitting(selector, found.statuses) or not os.path.exists(selector):
        return found, found.find(selector)
    folder = Path(os.path.abspath(selector))
    folder = folder.parent if folder.name.lower() in MANIFEST_NAMES else folder
    if all(status.skill.path != real(folder) for status in found.statuses):
        found = survey(project, (), {folder: "project"})
        if not any(status.skill.path == real(folder) for status in found.statuses):
            folder = _only_one(folder, found)
    status = found.find(str(real(folder)))
    if status.state not in ("untrusted", "changed"):
        return found, status
    [skill] = with_code([status.skill])
    if not skill.valid:
        problem = next(each for each in skill.problems if each.severity != "warning")
        raise ObserversError(f"{problem.file}:{problem.line}: {problem.message}")
    nothing = Access(denied=status.access.denied)
    nobody = status.identity._replace(shared="", own="")
    return found, replace(status, skill=skill, state="active", access=nothing, identity=nobody)


def _only_one(folder: Path, found: Survey) -> Path:
    inside = [status.skill.path for status in found.statuses]
    if not inside:
        raise ObserversError(f"{folder} has no SKILL.md that declares `runtime_hooks`.")
    if len(inside) > 1:
        listed = "".join(f"\n  {path}" for path in inside)
        raise ObserversError(f"{folder} holds several skills. Name one:{listed}")
    return inside[0]
