"""Approving a project: the diff that is shown, and the digests that are pinned."""

import hashlib
import os
from collections.abc import Iterator, Sequence

from observers.manifests.model import Skill
from observers.paths import Project
from observers.trust import copies
from observers.trust.decide import approval_for, pin_key, pin_target, repository_of_worktree
from observers.trust.store import Approval, Pin, TrustStore, update_store


def project_digest(project: Project, skills: Sequence[Skill]) -> str:
    """Return one hash of all that would run, which is the same in every clone."""
    lines = sorted(f"{pin_key(project.root, skill)}\0{skill.digest}\n" for skill in skills)
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def approve(project: Project, skills: Sequence[Skill], *, follow_edits: bool = False) -> None:
    """Trust the project, with exactly the bytes that `skills` hold."""
    with copies.update_pins(project) as store:
        shares_grants = not follow_edits and repository_of_worktree(project.root) is not None
        old = store.projects.get(store.key_for(project.root), Approval("denied"))
        # A review in one part of a monorepo leaves the other parts as they were approved.
        unseen = {key: pin for key, pin in old.pins.items() if _is_outside_review(project, pin)}
        pins = unseen if old.shares_grants or not shares_grants else {}
        for skill in (skill for skill in skills if skill.sources):
            base = str(skill.base.relative_to(project.root)) if skill.base else "."
            hooks = tuple(sorted(skill.hook_names))
            pin = Pin(skill.digest, hooks, pin_target(project.root, skill), base)
            pins[pin_key(project.root, skill)] = pin
            copies.keep(project, pin.digest, skill.sources)
        approval = Approval("trusted", follow_edits, pins, shares_grants)
        store.projects[store.key_for(project.root)] = approval


def _is_outside_review(project: Project, pin: Pin) -> bool:
    base = project.root / pin.base
    return base not in (project.root, *project.places) and os.path.isdir(base)


def deny(project: Project) -> None:
    with update_store(project) as store:
        store.projects[store.key_for(project.root)] = Approval("denied")


def forget(project: Project) -> bool:
    """Remove the user's answer about a project, and say whether there was one."""
    with update_store(project) as store:
        return store.projects.pop(store.key_for(project.root), None) is not None


def diff(project: Project, store: TrustStore, skill: Skill) -> Iterator[str]:
    """Yield the lines of a unified diff from a skill's approved version to the present one."""
    approval = approval_for(store, project.root)
    place = pin_key(project.root, skill)
    pin = approval.pins.get(place) if approval else None
    if not skill.sources or (pin and pin.digest == skill.digest):
        return
    digest, hooks = (pin.digest, pin.hooks) if pin else (None, ())
    yield from copies.code_diff(project, skill, place.removesuffix("#plugin"), digest, hooks)
