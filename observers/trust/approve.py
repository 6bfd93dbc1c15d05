"""Approving a project: the diff that is shown, the digests that are pinned, the bytes kept."""

import difflib
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from observers.manifests.model import Skill
from observers.paths import Project
from observers.trust.decide import approval_for, pin_key, pin_target, repository_of_worktree
from observers.trust.store import Approval, Pin, Store, update_store
from observers.util import files


def project_digest(project: Project, skills: Sequence[Skill]) -> str:
    """Return one hash of all that would run, which is the same in every clone."""
    lines = sorted(f"{pin_key(project.root, skill)}\0{skill.digest}\n" for skill in skills)
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def approve(project: Project, skills: Sequence[Skill], *, follow_edits: bool = False) -> None:
    """Trust the project, with exactly the bytes that `skills` hold."""
    with update_store(project) as store:
        shares_grants = not follow_edits and repository_of_worktree(project.root) is not None
        old = store.projects.get(store.key_for(project.root), Approval("denied"))
        # A review in one part of a monorepo leaves the other parts as they were approved.
        unseen = {key: pin for key, pin in old.pins.items() if _is_out_of_sight(project, pin)}
        pins = unseen if old.shares_grants or not shares_grants else {}
        for skill in (skill for skill in skills if skill.sources):
            base = str(skill.base.relative_to(project.root)) if skill.base else "."
            hooks = tuple(sorted(skill.hook_names))
            pin = Pin(skill.digest, hooks, pin_target(project.root, skill), base)
            pins[pin_key(project.root, skill)] = pin
            for name, source in skill.sources.items():
                files.write_atomic(_kept(project) / pin.digest / name, source)
        before = _digests(store)
        approval = Approval("trusted", follow_edits, pins, shares_grants)
        store.projects[store.key_for(project.root)] = approval
        _discard_unused(project, before | _digests(store))


def _is_out_of_sight(project: Project, pin: Pin) -> bool:
    base = project.root / pin.base
    return base not in (project.root, *project.places) and os.path.isdir(base)


def deny(project: Project) -> None:
    with update_store(project) as store:
        store.projects[store.key_for(project.root)] = Approval("denied")


def forget(project: Project) -> bool:
    """Remove the user's answer about a project, and say whether there was one."""
    with update_store(project) as store:
        return store.projects.pop(store.key_for(project.root), None) is not None


def diff(project: Project, store: Store, skill: Skill) -> Iterator[str]:
    """Yield the lines of a unified diff from a skill's approved version to the present one."""
    approval = approval_for(store, project.root)
    place = pin_key(project.root, skill)
    pin = approval.pins.get(place) if approval else None
    if not skill.sources or (pin and pin.digest == skill.digest):
        return
    old: dict[str, list[str]] = {}
    new = {name: _lines(source) for name, source in skill.sources.items()}
    if pin:
        kept = _kept(project) / pin.digest
        for file in filter(Path.is_file, kept.rglob("*.py")):
            old[file.relative_to(kept).as_posix()] = _lines(file.read_bytes())
        old["runtime_hooks"], new["runtime_hooks"] = list(pin.hooks), sorted(skill.hook_names)
    folder = place.removesuffix("#plugin")
    for name in sorted(old.keys() | new.keys()):
        before = f"a/{folder}/{name}" if name in old else "/dev/null"
        after = f"b/{folder}/{name}" if name in new else "/dev/null"
        yield from difflib.unified_diff(
            old.get(name, []), new.get(name, []), before, after, lineterm=""
        )


def _lines(source: bytes) -> list[str]:
    """Decode as the worker does, so that no `coding:` line or bare CR hides code from review."""
    try:
        text = decode_source(source)
    except (SyntaxError, ValueError, LookupError):
        text = source.decode(errors="backslashreplace")
    return text.removesuffix("\n").split("\n")


def _kept(project: Project) -> Path:
    return project.folders.state / "approved"


def _digests(store: Store) -> set[str]:
    return {pin.digest for approval in store.projects.values() for pin in approval.pins.values()}


def _discard_unused(project: Project, used: set[str]) -> None:
    """Delete kept code. `used` covers the old store too, which stands until the new is saved."""
    for folder in _kept(project).glob("*"):
        if folder.name not in used:
            shutil.rmtree(folder, ignore_errors=True)
