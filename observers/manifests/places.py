"""Where skills are looked for: our folders, each agent's, and the plugins that agents load."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from observers.hosts import HOSTS, Host
from observers.hosts.engine.obstacles import read_settings
from observers.hosts.engine.plugins import Plugin, Search
from observers.manifests.model import Package, Scope
from observers.paths import (
    HOME_SKILL_FOLDERS,
    PROJECT_SKILL_FOLDERS,
    SHARED_SKILL_FOLDERS,
    Project,
    bundled_skills,
    moved_folder,
)


def agent_folders(host: Host, project: Project) -> list[Path]:
    """Return the folder that the agent's variable names, its usual one, and those of `install`."""
    moved = moved_folder(host, project.folders) if project.heeds_environment else None
    folders = [*filter(None, [moved]), project.folders.home / host.settings.folder]
    file = project.folders.installs_file
    if not project.owns(file):
        recorded = read_settings(file)["files"]
        for path in recorded.data:
            # A folder inside a project is controlled by it, so other projects ignore it.
            elsewhere = recorded[path].text("project") not in (None, "", str(project.root))
            if recorded[path].text("host") == host.name and not elsewhere:
                folders.append(Path(path.removesuffix(host.settings.file)))
    return list(dict.fromkeys(folders))


class Places:
    """The places of all agents in a project, or only those that the agent `only` loads from."""

    def __init__(self, project: Project, only: Host | None = None) -> None:
        self._project, self._only = project, only
        #: Each agent with each folder that it is known to keep its settings in.
        self._agents: list[tuple[Host, Path]] = []
        for host in [only] if only else HOSTS.values():
            self._agents += [(host, folder) for folder in agent_folders(host, project)]
        #: The agents' files that were read or looked for, and what is wrong with them.
        self.watched = [str(project.folders.installs_file)]
        self.warnings: list[str] = []

    def skill_folders(self, scope: Scope) -> list[tuple[Path, Path | None]]:
        """Return a scope's folders in order of precedence, each with the subfolder it is for."""
        project, ours = self._project, self._project.folders
        in_home, in_project = HOME_SKILL_FOLDERS, PROJECT_SKILL_FOLDERS
        if self._only:
            shared = SHARED_SKILL_FOLDERS if self._only.skills.reads_shared else ()
            in_home, in_project = shared, (*shared, self._only.skills.project)
        if scope == "project":
            return [(p / name, self._base(p)) for p in project.places for name in in_project]
        if scope == "system":
            tops = [bundled_skills(), ours.site / "skills", ours.site / "plugins"]
        else:
            tops = [] if self._only else [ours.config / "skills", ours.config / "plugins"]
            tops += [ours.home / name for name in in_home]
            tops += [user_skills(host, folder) for host, folder in self._agents]
        return [(top, None) for top in dict.fromkeys(tops)]

    def built_in(self) -> list[Path]:
        """Return the folders of the skills that came with an agent, and are not the user's."""
        agents = ((host, folder) for host, folder in self._agents if host.skills.built_in)
        return [user_skills(host, folder) / host.skills.built_in for host, folder in agents]

    def packages(self) -> list[Package]:
        """Return the agents' plugins: the user's, then the project's, then those switched off."""
        found = [each for agent in self._agents for each in self._plugins(*agent)]
        found.sort(key=lambda each: (each[0].enabled_by is None, each[0].enabled_by != "user"))
        families = _families((plugin, folder) for plugin, _, folder in found)
        packages = []
        for plugin, host, folder in found:
            family = families[folder, plugin.id]
            base = plugin.enabled_by if isinstance(plugin.enabled_by, Path) else None
            package = Package(
                id=plugin.id,
                name=plugin.name,
                root=plugin.root,
                version=plugin.version,
                skills=plugin.skills,
                agent=host.title,
                enabled=plugin.enabled_by is not None,
                scope="project" if base else "user",
                base=self._base(base) if base else None,
                family=family[0],
                aliases=tuple(family[1]),
            )
            packages.append(package)
        return packages

    def _plugins(self, host: Host, folder: Path) -> Iterator[tuple[Plugin, Host, Path]]:
        if host.plugins is None:
            return
        project = self._project
        search = Search(folder, project.places, project.working or [project.root])
        plugins = []
        with search.step():
            plugins = list(host.plugins.find(search))
        self.watched += search.watched
        cost = f"Skills in the plugins of {host.title} that depend on it are not observing."
        self.warnings += [f"{fault} {cost}" for fault in dict.fromkeys(search.faults)]
        rewritable = bool(plugins) and any(project.owns(folder / n) for n in host.plugins.records)
        for plugin in plugins:
            if rewritable and plugin.enabled_by == "user":
                plugin = plugin._replace(enabled_by=project.root)
            yield plugin, host, folder

    def _base(self, place: Path) -> Path | None:
        return None if place == self._project.root else place


def user_skills(host: Host, folder: Path) -> Path:
    """Return where the user's skills are if the agent keeps its settings in `folder`."""
    return Path(os.path.normpath(folder / os.path.relpath(host.skills.user, host.settings.folder)))


_Family = tuple[str, list[str]]


def _families(plugins: Iterable[tuple[Plugin, Path]]) -> dict[tuple[Path, str], _Family]:
    """Give each agent's plugin its family's name, and the ids of all in that family.

    Plugins of one name in different agents are one plugin. In the same agent they are two.
    """
    families: dict[tuple[Path, str], _Family] = {}
    by_name: dict[str, list[tuple[_Family, set[Path]]]] = {}
    for plugin, folder in plugins:
        namesakes = by_name.setdefault(plugin.name, [])
        fitting = [each for each in namesakes if plugin.id in each[0][1]]
        fitting += [each for each in namesakes if folder not in each[1]]
        if not fitting:
            fitting = [((plugin.id if namesakes else plugin.name, []), set())]
            namesakes += fitting
        family, folders = fitting[0]
        family[1].append(plugin.id)
        folders.add(folder)
        families[folder, plugin.id] = family
    return families
