"""The rest of a skill's folder, which is pinned when the skill may start programs."""

import hashlib
import os
import stat
from functools import lru_cache

from msgspec.structs import replace

from observers.manifests.code import unreadable
from observers.manifests.model import Skill
from observers.util import files

MAX_FILES = 20_000
MAX_BYTES = 1 << 30
#: A file past the first limit is shown by its hash, and so is each file past the second in all.
_SHOWN_BYTES, _ALL_SHOWN_BYTES = 1 << 20, 16 << 20
# Git and Python write these by themselves. A worker's Python programs do not read the second.
_SKIPPED = (".git", "__pycache__")


def read_other_files(skill: Skill) -> Skill:
    """Return the skill with each file of its folder that is neither Markdown nor in `sources`."""
    if skill.other_files is not None or not skill.valid:
        return skill
    found: dict[str, bytes] = {}
    watched: list[str] = []
    total = shown = 0
    pending = [""]
    try:
        for folder in pending:
            for name in sorted(folder + each for each in os.listdir(skill.path / folder)):
                if os.path.basename(name) in _SKIPPED or name in skill.sources:
                    continue
                path = f"{skill.path}/{name}"
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{name}/")
                elif name.lower().endswith(".md"):
                    continue
                else:
                    total += status.st_size
                    _check_limits(len(watched), total)
                    found[name] = _content(path, status, may_show=shown < _ALL_SHOWN_BYTES)
                    shown += len(found[name])
                watched.append(path)
                _check_limits(len(watched), total)
    except OSError as error:
        return unreadable(skill, error)
    return replace(skill, other_files=found, watched=(*skill.watched, *watched))


def _check_limits(number: int, size: int) -> None:
    if number > MAX_FILES or size > MAX_BYTES:
        limit = f"{MAX_FILES:,} files and {MAX_BYTES >> 30} GiB"
        raise OSError(0, f"the folder of a skill that may start programs is limited to {limit}")


def _content(path: str, status: os.stat_result, *, may_show: bool) -> bytes:
    """Return a file's text, or a zero byte and a line that stands for it. No link is followed."""
    if stat.S_ISLNK(status.st_mode):
        return b"\0a link to " + os.fsencode(os.readlink(path))
    if not stat.S_ISREG(status.st_mode):
        return b"\0not a regular file"
    if may_show and status.st_size <= _SHOWN_BYTES:
        data = files.read_regular(path, _SHOWN_BYTES + 1)
        if b"\0" not in data:
            return data
    digest = _hash(path, files.stamp(path))
    return f"\0binary or long: {status.st_size:,} bytes, SHA-256 {digest}".encode()


@lru_cache(maxsize=MAX_FILES)
def _hash(path: str, stamp: object) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
