"""The few variables that the daemon and shell hooks inherit. An agent's environment holds keys."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from observers.paths import Folders, Project
from observers.util import certificates
from observers.util.folders import APP

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
#: What a shell hook needs to find the user's programs and reach their desktop.
DESKTOP = (
    "PATH",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "LANG",
    "USER",
)


def no_project(folders: Folders) -> Project:
    """Return the home folder as a project, so that none of our files counts as a project's."""
    return Project(folders.home, folders)


def for_daemon(folders: Folders, given: Mapping[str, str], agent_folder: str) -> dict[str, str]:
    # Windows starts no Python without SYSTEMROOT.
    names = ("TZ", "SYSTEMROOT")
    kept = {name: given[name] for name in names if name in given}
    kept |= _certificate_variables(folders, given, agent_folder)
    return {**kept, **_folder_variables(folders), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}


def _certificate_variables(
    folders: Folders, given: Mapping[str, str], agent_folder: str
) -> dict[str, str]:
    """The daemon serves every project, so it trusts no certificate of the one that starts it."""
    project = no_project(folders)
    with suppress(OSError):  # The current folder has been deleted.
        project = Project.find(agent_folder, folders)
    kept = {name: _outside_project(given.get(name, ""), project) for name in certificates.VARIABLES}
    return {name: paths for name, paths in kept.items() if paths}


def for_shell_hooks(project: Project, given: Mapping[str, str]) -> dict[str, str]:
    """Return the user's desktop variables, with no folder of the project's on the PATH."""
    kept = {name: given[name] for name in DESKTOP if given.get(name)}
    path = _outside_project(kept.get("PATH", ""), project)
    return {**kept, **_folder_variables(project.folders), "PATH": path or SYSTEM_PATH}


def _outside_project(paths: str, project: Project) -> str:
    """Filter a list in the form of `PATH`."""
    return os.pathsep.join(
        path
        for path in paths.split(os.pathsep)
        if os.path.isabs(path) and not _is_in_project(Path(path), project)
    )


def _is_in_project(folder: Path, project: Project) -> bool:
    """A link in the project is the project's, wherever it points today."""
    return any(project.owns(path) for path in (folder, *folder.parents))


def _folder_variables(folders: Folders) -> dict[str, str]:
    """Return the variables by which a child that runs `observers` finds the same folders."""
    places = {"XDG_CONFIG_HOME": folders.config, "XDG_STATE_HOME": folders.state}
    found = {name: str(folder.parent) for name, folder in places.items() if folder.name == APP}
    return {**found, "HOME": str(folders.home)}
