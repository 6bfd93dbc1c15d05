"""What a worker is given: the paths it may touch, and its environment."""

import os
import sys
from pathlib import Path

from observers.config import WorkersConfig
from observers.paths import Folders, Project, account_home, bundled_skills, is_within, real
from observers.trust.store import Grants
from observers.worker.packages import folder_of
from observers.worker.protocol import Policy

_PATH = "/usr/local/bin:/usr/bin:/bin"


def private_folders(folders: Folders) -> list[Path]:
    """Return the folders that no rule opens as a whole, though one may open a folder in them."""
    homes = [account_home() or folders.home]
    for each in (folders, Folders.find()):
        homes += [each.home, each.state, each.config]
    return list(dict.fromkeys(homes))


def make_policy(
    project: Project, own: Path, state: Path, grants: Grants, config: WorkersConfig
) -> Policy:
    """Return the policy for the skill whose folder is `own`."""
    packages = folder_of(project, grants)
    path = os.environ.get("PATH", _PATH) if "PATH" in grants.env else _PATH
    return Policy(
        memory_mb=config.memory_mb,
        max_threads=config.max_threads,
        state_dir=str(state),
        project=str(project.root),
        read=[
            str(own),
            str(project.root),
            str(real(__file__).parent.parent),
            str(bundled_skills()),
        ],
        hidden=[str(folder) for folder in private_folders(project.folders)],
        ours=[str(project.folders.state), str(project.folders.config)],
        # A granted path that has since become a link to somewhere else is no longer granted.
        write=[path for path in grants.write if os.path.realpath(path) == path],
        network=grants.network,
        exec=grants.exec,
        programs=list(filter(os.path.isabs, path.split(os.pathsep))) if grants.exec else [],
        env=list(grants.env),
        packages=str(packages) if packages else None,
    )


def template_environment(project: Project) -> dict[str, str]:
    """Return what Python must have as it starts. Every worker can see it, so nothing is granted."""
    environment = {
        "PATH": _PATH,
        "LANG": "C.UTF-8",
        # With this, reading the journal is an error. Under the new HOME it would look empty.
        "OBSERVERS_WORKER": "1",
        # glibc reserves address space for each thread, which would count against the limit.
        "MALLOC_ARENA_MAX": "1",
    }
    if folders := _library_folders(project):
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    return environment


def own_environment(state: Path, grants: Grants) -> dict[bytes, bytes]:
    """Return what one worker adds to the template's environment, once it is confined."""
    names = {"TZ", *grants.env} - {"LD_LIBRARY_PATH"}
    given = {name: os.environ[name] for name in names if name in os.environ}
    environment = {"HOME": str(state), "TMPDIR": str(state), **given}
    return {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}


def _library_folders(project: Project) -> list[str]:
    """Return the part of `LD_LIBRARY_PATH`, which some Pythons need, that is safe to start with.

    Its libraries load before confinement. An empty or relative entry would lead to the state
    folder, which the skill can write.
    """
    folders = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    python = real(sys.base_prefix)
    return [f for f in folders if is_within(real(f), python) or not project.owns(Path(f))]
