"""Finding the skill that an agent has used, which agents name in several ways."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from observers.events import SkillInvoked
from observers.hosts import HOSTS, Host
from observers.manifests.discover import Discovery
from observers.manifests.model import Skill
from observers.paths import Project, real
from observers.runtime.survey import Survey


def located(event: SkillInvoked, found: Survey) -> SkillInvoked:
    """Return the event with the `path` and `scope` of its skill, if that can be found.

    Where one copy of a skill observes for all agents, the path is that copy's.
    """
    host = HOSTS.get(event.host or "")
    for only in (host, None) if host else (None,):
        if skill := _search(event, found.project, only):
            skill = next((s.winner for s in found.statuses if s.skill.key == skill.key), skill)
            return replace(event, path=str(skill.path), scope=skill.scope)
    return event


def meant_by(name: str, path: str | None, skills: Iterable[Skill]) -> list[Skill]:
    """Return the skills that lie at `path` or, without one, that an agent may call `name`."""
    skills = [skill for skill in skills if skill.kind == "skill" and not skill.bundled]
    if path is not None:
        try:
            folder = real(path) if os.path.isabs(path) else None
        except ValueError:  # A model wrote the path, and no file can have it.
            return []
        return [skill for skill in skills if skill.path == folder]
    plugin, _, bare = name.removeprefix("$").rpartition(":")
    return [
        skill
        for skill in skills
        if (bare in (skill.name, skill.manifest.parent.name) and plugin in ("", skill.plugin_name))
        or skill.name == name
    ]


def _search(event: SkillInvoked, project: Project, host: Host | None) -> Skill | None:
    bare = event.name.removeprefix("$").rpartition(":")[2]
    discovery = Discovery(project, named=Path(event.path or bare).name, host=host)
    discovery.search_scopes()
    discovery.search_built_in()
    project_first = host is None or host.skills.project_first

    def rank(skill: Skill) -> tuple[bool, ...]:
        """As the agents do: a bare name means a plugin's skill only if no other has it."""
        return (
            skill.package is not None and not skill.package.enabled,
            event.scope not in (None, skill.scope),
            skill.plugin_name is not None,
            skill.scope == "system",
            (skill.scope == "project") != project_first,
        )

    return min(meant_by(event.name, event.path, discovery.skills), key=rank, default=None)
