"""What is there and why it runs or not. The runtime and every command read this one answer."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from observers.config import Config, load_config
from observers.errors import ObserversError
from observers.manifests.discover import Discovery
from observers.manifests.model import SCOPES, Scope, Skill
from observers.paths import PROJECT_SKILL_FOLDERS, Project, is_within, marked_root, real
from observers.trust.decide import Verdict, decide
from observers.trust.store import Grants, Store, read_store
from observers.util.text import suggestion

State = Literal["active", "untrusted", "changed", "denied", "disabled", "shadowed", "invalid"]


class SkillStatus(msgspec.Struct, frozen=True):
    """A skill, and whether it runs. If it does not, `reason` says why and what to type."""

    skill: Skill
    state: State
    reason: str
    grants: Grants
    #: The trust decision, for a skill of the project.
    verdict: Verdict | None


class Survey(msgspec.Struct, frozen=True):
    project: Project
    scopes: tuple[Scope, ...]
    config: Config
    store: Store
    verdict: Verdict
    statuses: list[SkillStatus]
    #: What is wrong with the config, the trust store or a skills folder.
    warnings: list[str]

    @property
    def project_skills(self) -> list[Skill]:
        """What trusting the project would approve."""
        return [s.skill for s in self.statuses if s.skill.scope == "project" and s.skill.valid]

    def find(self, selector: str) -> SkillStatus:
        """Return the one skill meant by a name, a `scope:name` or a folder."""
        return select(selector, self.statuses)


def survey(
    project: Project, scopes: Iterable[Scope] = SCOPES, extra: Mapping[Path, Scope] | None = None
) -> Survey:
    """Read the skills of `scopes` and those in the folders `extra`. Runs nothing."""
    scopes = tuple(scopes)
    config, warnings = load_config(project)
    store, fault = read_store(project)
    discovery = Discovery(project)
    for folder, scope in (extra or {}).items():
        discovery.search(folder, scope, always=True)
    discovery.search_scopes(scopes)
    winners: dict[tuple[str, str], Skill] = {}
    statuses = []
    for skill in sorted(discovery.skills, key=lambda skill: SCOPES.index(skill.scope)):
        verdict = None
        if skill.scope == "project":
            asked = any(is_within(skill.manifest, folder) for folder in extra or ())
            verdict = decide(store, _answerable(skill, project) if asked else project.root, skill)
        winner = winners.setdefault((skill.kind, skill.label), skill) if skill.valid else skill
        state, reason = _state(skill, winner, verdict, store)
        grants = store.grants.get(skill.location, Grants())
        statuses.append(SkillStatus(skill, state, reason, grants, verdict))
    warnings += [fault, *discovery.warnings] if fault else discovery.warnings
    return Survey(project, scopes, config, store, decide(store, project.root), statuses, warnings)


def select(selector: str, statuses: Sequence[SkillStatus]) -> SkillStatus:
    found = [s for s in statuses if selector in (s.skill.name, s.skill.label)]
    found = [s for s in found if s.state != "shadowed"]
    if not found and "\0" not in selector:
        found = [s for s in statuses if s.skill.path == real(selector)]
    if len(found) == 1:
        return found[0]
    if not found:
        hint = suggestion(selector, (s.skill.name for s in statuses))
        raise ObserversError(
            f"No skill called {selector!r} declares `runtime_hooks` here.{hint} "
            "`observers list` shows those that do."
        )
    both = "".join(f"\n  {s.skill.label}  {s.skill.path}" for s in found)
    raise ObserversError(f"{selector!r} fits more than one. Use `scope:name` or a folder:{both}")


def _answerable(skill: Skill, project: Project) -> Path:
    """Return the project whose trust counts for a skill loaded by path. It may be another."""
    folder = skill.manifest.parent
    if any(is_within(folder, project.root / name) for name in PROJECT_SKILL_FOLDERS):
        return project.root
    unmarked = project.root if is_within(skill.path, project.root) else skill.path
    return marked_root(skill.path, project.folders.home) or unmarked


def _state(skill: Skill, winner: Skill, verdict: Verdict | None, store: Store) -> tuple[State, str]:
    for problem in skill.problems:
        if problem.severity != "warning":
            return "invalid", f"{problem.file}:{problem.line}: {problem.message}"
    if winner is not skill:
        return "shadowed", f"{winner.path} has the same name and comes first. Rename one."
    for location, name in ((skill.location, skill.label), (str(skill.plugin), str(skill.plugin))):
        if location in store.disabled:
            undo = f"observers enable {shlex.quote(name)}"
            return "disabled", f"you switched it off. To undo that, run: {undo}"
    if verdict is not None and verdict.decision != "trusted":
        return verdict.decision, verdict.reason
    return "active", ""
