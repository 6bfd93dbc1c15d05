"""Copies of approved code, kept outside every project, and diffs against the current code."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path

from observers.manifests.metadata import has_slow_encoding
from observers.manifests.model import Skill
from observers.paths import Project
from observers.trust.store import TrustStore, update_store
from observers.util import files
from observers.util.diff import unified

#: The lines of each file, by its path in the skill's folder.
Texts = dict[str, list[str]]


@contextmanager
def update_pins(project: Project) -> Iterator[TrustStore]:
    """Like `update_store`, and delete the copies that nothing pins."""
    with update_store(project) as store:
        # The old store applies until the new one is saved, so its copies stay for now.
        before = _digests(store)
        yield store
        used = before | _digests(store)
        for folder in _copies_folder(project).glob("*"):
            if folder.name not in used:
                shutil.rmtree(folder, ignore_errors=True)


def keep(project: Project, digest: str, contents: Mapping[str, bytes]) -> None:
    """Save a copy. Call it, and pin `digest`, within `update_pins`."""
    for name, content in contents.items():
        files.write_atomic(_copies_folder(project) / digest / name, content, sync=False)


def code_diff(
    project: Project, skill: Skill, label: str, digest: str | None, hooks: tuple[str, ...]
) -> Iterator[str]:
    """Yield a unified diff from the code and events that were pinned, if any, to the skill's."""
    old = {name: _python_lines(source) for name, source in _read(project, digest).items()}
    new = {name: _python_lines(source) for name, source in skill.sources.items()}
    if digest:
        old["runtime_hooks"], new["runtime_hooks"] = list(hooks), sorted(skill.hook_names)
    return _diff(label, old, new)


def other_files_diff(
    project: Project, skill: Skill, label: str, digest: str | None
) -> Iterator[str]:
    """Yield a unified diff from the other files that were pinned, if any, to the skill's."""
    old = {name: _lines(content) for name, content in _read(project, digest).items()}
    new = {name: _lines(content) for name, content in (skill.other_files or {}).items()}
    return _diff(label, old, new)


def _diff(label: str, old: Texts, new: Texts) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        before = f"a/{label}/{name}" if name in old else "/dev/null"
        after = f"b/{label}/{name}" if name in new else "/dev/null"
        yield from unified(old.get(name, []), new.get(name, []), before, after)


def _python_lines(source: bytes) -> list[str]:
    """Decode as the worker does, so that no `coding:` line or bare CR hides code from review."""
    if has_slow_encoding(source):  # Such a skill is invalid, and does not run.
        return _lines(source)
    try:
        return decode_source(source).removesuffix("\n").split("\n")
    except (SyntaxError, ValueError, LookupError):
        return _lines(source)


def _lines(content: bytes) -> list[str]:
    text = content.removeprefix(b"\0").decode(errors="backslashreplace")
    return text.removesuffix("\n").split("\n")


def _read(project: Project, digest: str | None) -> dict[str, bytes]:
    if digest is None:
        return {}
    folder = _copies_folder(project) / digest
    found = filter(os.path.isfile, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def _copies_folder(project: Project) -> Path:
    return project.folders.state / "approved"


def _digests(store: TrustStore) -> set[str | None]:
    trusted = (pin.digest for each in store.projects.values() for pin in each.pins.values())
    granted = (each for pin in store.grant_pins.values() for each in (pin.code, pin.other_files))
    return {*trusted, *granted}
