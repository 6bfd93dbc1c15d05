import os
from pathlib import Path
from typing import Annotated

import typer

from observers.cli import silence
from observers.cli.options import find_project
from observers.cli.output import say, say_stderr
from observers.errors import ObserversError
from observers.hosts import SKILL_FOLDERS
from observers.manifests.model import ENTRY_POINT
from observers.manifests.parse import parse_manifest
from observers.paths import Folders, ready_made_skills, real
from observers.runtime.survey import survey
from observers.util import files
from observers.util.text import suggestion

#: The manifest is last, so that a folder which has one is complete.
_FILES = (ENTRY_POINT, "SKILL.md")
#: The skills whose SKILL.md has instructions for the agent.
_FOR_THE_AGENT = ("handoff",)


def command(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]")] = None,
) -> None:
    """List the optional skills, or add them for all your projects. Never overwrites."""
    project = find_project(None)
    offered = ready_made_skills()
    if not names:
        _list(offered, project.folders)
        return
    for name in names:
        if name not in offered:
            hint = suggestion(name, offered) or f" There are: {', '.join(offered)}."
            raise ObserversError(f"{name!r} is not an optional skill.{hint}")
    added = [real(_add(offered[name], project.folders)) for name in names]
    for status in survey(project).statuses:
        if status.skill.path in added and status.state != "active":
            say_stderr(silence.explain(status))
    if silence.no_host_installed(project):
        say_stderr(silence.NO_HOST)


def _list(offered: dict[str, Path], folders: Folders) -> None:
    for name, source in offered.items():
        manifest = parse_manifest((source / "SKILL.md").read_bytes(), name)
        assert manifest is not None
        state = "added" if (_destination(name, folders) / "SKILL.md").exists() else ""
        say(f"{name:<15} {state:<6} {manifest.description.partition('. ')[0].rstrip('.')}.")
    say()
    say("To add one, run: observers add NAME")


def _destination(name: str, folders: Folders) -> Path:
    shown = name in _FOR_THE_AGENT
    return (folders.home / ".agents/skills" if shown else folders.config / "skills") / name


def _add(source: Path, folders: Folders) -> Path:
    folder = _destination(source.name, folders)
    content = {folder / name: (source / name).read_bytes() for name in _FILES}
    present = [file for file in content if os.path.lexists(file)]
    if any(files.read_regular(file) != content[file] for file in present):
        raise ObserversError(
            f"{folder} differs from this release's {source.name}, and is left as it is. "
            "To replace it, delete that folder first. Its settings and state will be kept."
        )
    for file in content:
        if file not in present:
            files.write_atomic(file, content[file], 0o644)
    say(f"{'Already added:' if len(present) == len(content) else 'Added'} {folder}")
    if source.name in _FOR_THE_AGENT:
        _link_for_agents(folder, folders.home)
    else:
        say(f"  To see its settings, run: observers set {source.name}")
    return folder


def _link_for_agents(folder: Path, home: Path) -> None:
    """Link the skill into the folder of each agent in use that reads only its own."""
    for own in SKILL_FOLDERS:
        link = home / own.user / folder.name
        if own.reads_shared or not link.parent.parent.is_dir() or real(link) == real(folder):
            continue
        if os.path.lexists(link):
            say_stderr(
                f"{link} is another skill, so the agent that reads it will not see this one."
            )
        else:
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(folder, target_is_directory=True)
            say(f"  Linked from {link}")
