"""Where each skill's state folder is. What a skill writes there must never load as a skill."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from observers.manifests.model import Skill
from observers.paths import Folders, real, same_path

_USUAL, _APART = "skills", "skill-state"
_NAME = re.compile(r"[\w-]{0,40}-[0-9a-f]{16}", re.ASCII)


def state_dir(skill: Skill, folders: Folders, *, move: bool = True) -> Path:
    """Return a skill's own folder. Another skill of the same name has another.

    Where the config and state folders are one, as on macOS, the usual place is the user's skills
    folder. State is then kept apart, and what version 0.1.0 left there for this skill is moved,
    unless the caller only wants to know where it is now.
    """
    folder = Path(skill.known_as or skill.path)
    stem = re.sub(r"[^\w-]", "_", folder.name, flags=re.ASCII)[:40]
    name = f"{stem}-{hashlib.sha256(os.fsencode(skill.location)).hexdigest()[:16]}"
    usual, apart = folders.state / _USUAL, folders.state / _APART
    if not os.path.isdir(apart) and not same_path(real(usual), real(folders.config / "skills")):
        return usual / name
    if os.path.lexists(usual / name) and not os.path.lexists(apart / name):
        if not move:
            return usual / name
        apart.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError):  # Another process has just moved it.
            (usual / name).rename(apart / name)
    return apart / name


def is_state_dir(folder: str, folders: Folders) -> bool:
    """Say whether canonical `folder` is some skill's, going by what no skill can choose."""
    parent, _, name = folder.rpartition("/")
    return bool(_NAME.fullmatch(name)) and any(
        same_path(Path(parent), real(folders.state / place)) for place in (_USUAL, _APART)
    )
