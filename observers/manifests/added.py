"""The user's copies of the optional skills: where they are, and keeping unedited ones up to date.

A file is unedited if its bytes are the package's, now or in a version that `released.txt` lists.
"""

import hashlib
import os
import sys
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from observers.hosts.engine.obstacles import read_settings
from observers.manifests.model import ENTRY_POINT
from observers.paths import Folders, Project, ready_made_skills, real
from observers.util import files

MANIFEST = "SKILL.md"
#: The manifest is last, so that a folder which has one is complete.
FILES = (ENTRY_POINT, MANIFEST)
#: The skills whose SKILL.md has instructions for the agent.
FOR_THE_AGENT = ("handoff",)
#: What Python, a file manager or an unfinished write of ours leaves in a skill's folder.
_GENERATED = ("__pycache__", ".DS_Store", *(f".{name}.*.tmp" for name in FILES))
_MAX_BYTES = 1 << 20

#: `incomplete` lacks a file, and `other` is a skill of the same name that we did not add.
State = Literal["absent", "current", "outdated", "incomplete", "edited", "other"]


class Copy(NamedTuple):
    """The place to which `add` copies an optional skill, and what is there."""

    #: The skill's folder in the package.
    source: Path
    folder: Path
    state: State
    #: The names of the files that the user has changed or added.
    edits: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def is_unedited(self) -> bool:
        return self.state in ("current", "outdated", "incomplete")


def find_copies(folders: Folders) -> dict[str, Copy]:
    """Return the copy of each optional skill by its name, whether it has been added or not."""
    return {name: _examine(source, folders) for name, source in ready_made_skills().items()}


def write_copy(copy: Copy) -> None:
    """Give an unedited copy the package's files. A file that is a link stays one."""
    for name in FILES:
        data, file = (copy.source / name).read_bytes(), copy.folder / name
        if _read(file) != data:
            files.write_atomic(real(file), data, 0o644)


def upgrade_copies(project: Project) -> None:
    """Rewrite each outdated copy. One that cannot be written is left, and `doctor` notes it."""
    for source in ready_made_skills().values():
        # The package's own files can be missing too, while it is being replaced.
        with suppress(OSError):
            copy = _examine(source, project.folders)
            is_due = copy.state == "outdated" and not project.owns(copy.folder)
            if is_due and not hooks_run_another_installation(project.folders):
                write_copy(copy)


def hooks_run_another_installation(folders: Folders) -> bool:
    """Say whether agents' events go to another copy of the package, which may be too old."""
    installs = read_settings(folders.installs_file)
    python = installs.text("python")
    if not (python and installs["files"].data and os.path.exists(python)):
        return False
    return real(os.path.dirname(python)) != real(os.path.dirname(sys.executable))


def is_ready_made_code(code: bytes) -> bool:
    """Say whether this is the `observer.py` of an optional skill, of this or an earlier release."""
    return any(_is_ours(source, ENTRY_POINT, code) for source in ready_made_skills().values())


def _examine(source: Path, folders: Folders) -> Copy:
    shown = source.name in FOR_THE_AGENT
    folder = (folders.home / ".agents/skills" if shown else folders.config / "skills") / source.name
    try:
        names = [name for name in sorted(os.listdir(folder)) if not _is_generated(name)]
    except OSError:
        return Copy(source, folder, "other" if os.path.lexists(folder) else "absent")
    found = {name: _read(folder / name) for name in names if name in FILES}
    edits = tuple(name for name in names if not _is_ours(source, name, found.get(name)))
    if edits:
        is_ours = ENTRY_POINT in names or len(edits) < len(names)
        return Copy(source, folder, "edited" if is_ours else "other", edits)
    if len(found) < len(FILES):
        return Copy(source, folder, "incomplete" if found else "absent")
    is_current = all(data == (source / name).read_bytes() for name, data in found.items())
    return Copy(source, folder, "current" if is_current else "outdated")


def _is_generated(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _GENERATED)


def _is_ours(source: Path, name: str, data: bytes | None) -> bool:
    if data is None:
        return False
    if data == (source / name).read_bytes():
        return True
    line = f"{hashlib.sha256(data).hexdigest()}  {source.name}/{name}"
    return line in _released(source.parent)


@cache
def _released(skills: Path) -> frozenset[str]:
    return frozenset((skills / "released.txt").read_text().splitlines())


def _read(file: Path) -> bytes | None:
    try:
        return files.read_regular(file, _MAX_BYTES)
    except OSError:
        return None
