"""Listing and reading a skill's files, within limits: its code, and the rest of its folder."""

import hashlib
import os
import stat
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from observers.manifests.metadata import with_metadata_problems
from observers.manifests.model import ENTRY_POINT, Problem, Skill
from observers.paths import is_within, real
from observers.util import files

SKIPPED_FOLDERS = frozenset({".git", "node_modules", "__pycache__"})
MAX_CODE_BYTES = 16 << 20
MAX_CODE_FOLDERS = 2000
MAX_CODE_ENTRIES = 100_000
MAX_PROJECT_CODE_BYTES = 64 << 20

_TOO_LARGE = f"it is past the limit of {MAX_CODE_BYTES >> 20} MiB"

MAX_OTHER_FILES = 20_000
MAX_OTHER_BYTES = 1 << 30
#: A file is shown by its hash if it is past the first limit, or once all are past the second.
_SHOWN_BYTES, _ALL_SHOWN_BYTES = 1 << 20, 16 << 20
# Git and Python write these. A worker's Python programs do not read `__pycache__`.
_GENERATED_FOLDERS = (".git", "__pycache__")


class CodeBudget:
    """The bytes of code that one project's skills may still use. Earlier skills get them first."""

    def __init__(self) -> None:
        self._bytes_left = MAX_PROJECT_CODE_BYTES

    def admit(self, skill: Skill) -> Skill:
        """Return the skill with its code listed, and invalid if that is past a limit."""
        skill = list_code(skill)
        size = sum(skill.code_sizes.values())
        if size > MAX_CODE_BYTES:
            return _unreadable(skill, OSError(0, _TOO_LARGE))
        if skill.scope == "project" and skill.valid:
            if size > self._bytes_left:
                limit = f"the limit of {MAX_PROJECT_CODE_BYTES >> 20} MiB for all of their code"
                return _unreadable(skill, OSError(0, f"it takes the project's skills past {limit}"))
            self._bytes_left -= size
        return skill


def with_code(skills: Iterable[Skill]) -> list[Skill]:
    """Return the skills with their code read, whether or not they may run."""
    budget = CodeBudget()
    return [read_code(budget.admit(skill)) for skill in skills]


def list_code(skill: Skill) -> Skill:
    """Return the skill with the names and sizes of its files. It is listed only once."""
    if skill.code_sizes or not (skill.has_code and skill.valid):
        return skill
    try:
        names, subfolders = _code_tree(skill.path)
        inside = (f"{skill.path}/{name}" for name in names + subfolders)
        skill = replace(skill, watched=(*skill.watched, *inside))
        if ENTRY_POINT not in names:
            raise OSError(0, "it is not a file", skill.path / ENTRY_POINT)
        return replace(skill, code_sizes={n: os.path.getsize(skill.path / n) for n in names})
    except OSError as error:
        return _unreadable(skill, error)


def read_code(skill: Skill) -> Skill:
    """Return a skill that a `CodeBudget` has admitted, with the bytes of each listed file."""
    if skill.sources or not skill.valid:
        return skill
    sources = {}
    try:
        for name, size in skill.code_sizes.items():
            file = skill.path / name
            # A worker gets these bytes, so a link must not leak a secret that it may not read.
            if real(file).suffix != ".py" or name.encode(errors="ignore").decode() != name:
                raise OSError(0, "it is not a Python file, or its name is not UTF-8", file)
            sources[name] = files.read_regular(file, size + 1)
            if len(sources[name]) > size:
                raise OSError(0, "it is still being written", file)
    except OSError as error:
        return _unreadable(skill, error)
    return with_metadata_problems(replace(skill, sources=sources))


def _unreadable(skill: Skill, error: OSError) -> Skill:
    """Return the skill as invalid, because of `error`."""
    message = f"its code cannot be read: {error.strerror}."
    problem = Problem(1, message, "error", str(error.filename or skill.path))
    return replace(skill, problems=(*skill.problems, problem))


def _code_tree(folder: Path) -> tuple[list[str], list[str]]:
    """Return the relative paths of the `.py` files and folders below `folder`, through links too.

    Virtual environments are left out. The worker imports nothing that is not on this list.
    """
    found, seen_entries = [], 0
    pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(folder),))]
    for prefix, ancestors in pending:
        if len(pending) > MAX_CODE_FOLDERS:
            raise OSError(0, f"it has more than the limit of {MAX_CODE_FOLDERS:,} folders")
        try:
            entries = list(os.scandir(folder / prefix))
        except PermissionError:
            continue
        # Links can lead to one large folder many times.
        seen_entries += len(entries)
        if seen_entries > MAX_CODE_ENTRIES:
            raise OSError(0, f"it has more than the limit of {MAX_CODE_ENTRIES:,} files")
        if prefix and any(entry.name == "pyvenv.cfg" for entry in entries):
            continue
        for entry in entries:
            if not os.path.isdir(entry):
                # An editor's lock file is a dangling link, such as `.#observer.py`.
                if entry.name.endswith(".py") and not entry.name.startswith(".#"):
                    found.append(prefix + entry.name)
            elif entry.name not in SKIPPED_FOLDERS:
                target = os.path.realpath(entry)
                if not any(is_within(Path(seen), Path(target)) for seen in ancestors):
                    pending.append((f"{prefix}{entry.name}/", (*ancestors, target)))
    return sorted(found), [prefix for prefix, _ in pending]


def read_other_files(skill: Skill) -> Skill:
    """Return the skill with each file of its folder that is neither Markdown nor in `sources`.

    These are pinned along with its code when the skill may start programs.
    """
    if skill.other_files is not None or not skill.valid:
        return skill
    found: dict[str, bytes] = {}
    watched: list[str] = []
    total = shown = 0
    pending = [""]
    try:
        for folder in pending:
            for name in sorted(folder + each for each in os.listdir(skill.path / folder)):
                if os.path.basename(name) in _GENERATED_FOLDERS or name in skill.sources:
                    continue
                path = f"{skill.path}/{name}"
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{name}/")
                elif name.lower().endswith(".md"):
                    continue
                else:
                    total += status.st_size
                    _check_other_file_limits(len(watched), total)
                    found[name] = _reviewable_content(
                        path, status, may_show=shown < _ALL_SHOWN_BYTES
                    )
                    shown += len(found[name])
                watched.append(path)
                _check_other_file_limits(len(watched), total)
    except OSError as error:
        return _unreadable(skill, error)
    return replace(skill, other_files=found, watched=(*skill.watched, *watched))


def _check_other_file_limits(number: int, size: int) -> None:
    if number > MAX_OTHER_FILES or size > MAX_OTHER_BYTES:
        limit = f"{MAX_OTHER_FILES:,} files and {MAX_OTHER_BYTES >> 30} GiB"
        raise OSError(0, f"the folder of a skill that may start programs is limited to {limit}")


def _reviewable_content(path: str, status: os.stat_result, *, may_show: bool) -> bytes:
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


@lru_cache(maxsize=MAX_OTHER_FILES)
def _hash(path: str, stamp: object) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
