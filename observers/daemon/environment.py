"""The few variables that the daemon and shell hooks inherit. An agent's environment holds keys."""

import os
from collections.abc import Mapping
from pathlib import Path

from observers.paths import Folders, Project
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


def for_daemon(folders: Folders, given: Mapping[str, str]) -> dict[str, str]:
    # Windows starts no Python without SYSTEMROOT.
    names = ("TZ", "SYSTEMROOT")
    kept = {name: given[name] for name in names if name in given}
    return {**kept, **_folder_variables(folders), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}


def for_shell_hooks(project: Project, given: Mapping[str, str]) -> dict[str, str]:
    """Return the user's desktop variables, with no folder of the project's on the PATH."""
    kept = {name: given[name] for name in DESKTOP if given.get(name)}
    path = os.pathsep.join(
        folder
        for folder in kept.get("PATH", "").split(os.pathsep)
        if os.path.isabs(folder) and not _is_in_project(Path(folder), project)
    )
    return {**kept, **_folder_variables(project.folders), "PATH": path or SYSTEM_PATH}


def _is_in_project(folder: Path, project: Project) -> bool:
    """A link in the project is the project's, wherever it points today."""
    return any(project.owns(path) for path in (folder, *folder.parents))


def _folder_variables(folders: Folders) -> dict[str, str]:
    """Return the variables by which a child that runs `observers` finds the same folders."""
    places = {"XDG_CONFIG_HOME": folders.config, "XDG_STATE_HOME": folders.state}
    found = {name: str(folder.parent) for name, folder in places.items() if folder.name == APP}
    return {**found, "HOME": str(folders.home)}
