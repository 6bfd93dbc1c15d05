"""The programs that an installation rests on: the agent's version, and where our own code lies."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from observers.hosts import Host
from observers.hosts.setup import Settings, read_settings
from observers.paths import Project, marked_root, real

_VERSION = re.compile(r"\b\d{1,9}\.\d{1,9}\.\d{1,9}\b")
_ANSWER_SECONDS = 20


class Concern(NamedTuple):
    message: str
    fix: str
    #: Whether it is known to do harm, so that we do not install.
    harmful: bool = False


def version_concern(host: Host, project: Project) -> Concern | None:
    """Return what there is to say if the agent is too old, or its version cannot be learnt."""
    agent = host.settings
    folders = [f for f in os.get_exec_path() if os.path.isabs(f) and not _owner(Path(f), project)]
    path = os.pathsep.join(folders)
    program = shutil.which(agent.program, path=path)
    if program is None or _owner(real(program), project):
        cause = f"the PATH has no `{agent.program}` that lies outside a project"
    elif not (version := _packaged(agent, real(program)) or _asked(agent, program, path)):
        cause = f"`{program} --version` gave none"
    elif _numbers(version) >= _numbers(agent.minimum):
        return None
    else:
        message = f"{host.title} {version} ({program}) is too old: it {agent.too_old}"
        return Concern(message, f"Upgrade it to {agent.minimum} or later.", harmful=True)
    return Concern(
        f"{host.title}'s version is unknown, because {cause}",
        f"Check that it is {agent.minimum} or later: an older one {agent.too_old}.",
    )


def location_concern(project: Project) -> Concern | None:
    """Return what there is to say if this installation lies in a project."""
    if root := _owner(Path(sys.prefix), project):
        return Concern(
            f"skill-observers is installed in {sys.prefix}, inside the project {root}, which can "
            "therefore change the code that runs for all of your projects",
            "Install it with pipx or `uv tool`, and run that copy's `observers install`.",
        )
    return None


def _owner(path: Path, project: Project) -> Path | None:
    """Return the root of a project that can write `path`, or a link on the way to it."""
    if any(project.owns(step) for step in (path, *path.parents)):
        return project.root
    for spelling in (path, real(path)):
        root = marked_root(spelling, project.folders.home)
        # Homebrew, and tools such as ~/.nvm and ~/.pyenv, live in repositories of their own.
        if root and not root.name.startswith(".") and not os.path.exists(root / "bin/brew"):
            return root
    return None


def _packaged(agent: Settings, program: Path) -> str | None:
    """Read the version of the npm package that holds the program, which spares starting it."""
    for folder in program.parents[:2]:
        package = read_settings(folder / "package.json")
        if package.get("name") == agent.package:
            return _version_in(package.text("version") or "")
    return None


def _asked(agent: Settings, program: str, path: str) -> str | None:
    # An agent reads settings from where it starts, and may write to its own folder.
    with suppress(OSError, subprocess.TimeoutExpired), tempfile.TemporaryDirectory() as empty:
        env = {name: os.environ[name] for name in ("HOME", "SYSTEMROOT") if name in os.environ}
        env |= {"PATH": path} | ({agent.variable: empty} if agent.variable else {})
        answer = subprocess.run(
            [program, "--version"],
            cwd=os.sep,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_SECONDS,
        )
        return None if answer.returncode else _version_in(answer.stdout.decode(errors="replace"))
    return None


def _version_in(text: str) -> str | None:
    return found[0] if (found := _VERSION.search(text)) else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
