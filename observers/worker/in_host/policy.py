"""What a worker is given: the paths it may touch, and its environment."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from observers.config import WorkersConfig
from observers.paths import Folders, Project, account_home, bundled_skills, is_within, real
from observers.trust.choices import Access
from observers.util.endpoints import Endpoint
from observers.worker.in_host.packages import folder_of
from observers.worker.protocol import Policy

_PATH = "/usr/local/bin:/usr/bin:/bin"


def private_folders(folders: Folders) -> list[Path]:
    """Return the folders that are never opened as a whole, though a subfolder may be granted."""
    homes = [account_home() or folders.home]
    for each in (folders, Folders.find()):
        homes += [each.home, each.state, each.config]
    return list(dict.fromkeys(homes))


def make_policy(
    project: Project, own: Path, state: Path, access: Access, config: WorkersConfig
) -> Policy:
    """Return the policy for the skill whose folder is `own`."""
    grants, home = access.grants, project.folders.home
    packages = folder_of(project, grants)
    read, write = _still_canonical(grants.read), _still_canonical(grants.write)
    targets = {path: os.path.realpath(path) for path in (*read, *write, *grants.aliases)}
    links = {
        os.path.relpath(path, home): target
        for path, target in targets.items()
        if target in (*read, *write) and Path(path).is_relative_to(home)
    }
    return Policy(
        memory_mb=config.memory_mb,
        max_threads=config.max_threads,
        state_mb=config.state_mb,
        state_dir=str(state),
        home=str(home),
        project=str(project.root),
        own=[str(own), str(real(__file__).parents[2]), str(bundled_skills())],
        projects=[str(root) for root in access.projects],
        denied=[str(root) for root in access.denied],
        hidden=[str(folder) for folder in private_folders(project.folders)],
        ours=[str(project.folders.state), str(project.folders.config)],
        read=read,
        write=write,
        links={} if grants.unconfined else links,
        connect=[] if grants.network else [Endpoint.parse(each) for each in grants.connect],
        network=grants.network,
        exec=grants.starts_programs,
        unconfined=grants.unconfined,
        env=list(grants.env),
        packages=str(packages) if packages else None,
    )


def _still_canonical(paths: tuple[str, ...]) -> list[str]:
    """A granted path that has since become a link to somewhere else is no longer granted."""
    return [path for path in paths if os.path.realpath(path) == path]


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


def own_environment(policy: Policy, granted: Mapping[str, str]) -> dict[bytes, bytes]:
    """Return what one worker adds to the template's environment, once it is confined."""
    state = policy.state_dir
    environment = {"HOME": policy.home if policy.unconfined else state, "TMPDIR": state}
    if "TZ" in os.environ:
        environment["TZ"] = os.environ["TZ"]
    if policy.exec:
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in policy.read)
        environment["PATH"] = os.pathsep.join(dict.fromkeys([_PATH, *folders]))
        # A `__pycache__` in the skill's folder is not pinned, so its programs must not use one.
        environment["PYTHONPYCACHEPREFIX"] = f"{state}/.pycache"
    environment |= {name: value for name, value in granted.items() if name != "LD_LIBRARY_PATH"}
    return {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}


def _library_folders(project: Project) -> list[str]:
    """Return the part of `LD_LIBRARY_PATH`, which some Pythons need, that is safe to start with.

    Its libraries load before confinement. An empty or relative entry would lead to the state
    folder, which the skill can write.
    """
    folders = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    python = real(sys.base_prefix)
    return [f for f in folders if is_within(real(f), python) or not project.owns(Path(f))]
