"""The user's choices about one skill, `disable` and grants, and the identity they are kept under.

A skill in a git worktree has the identity of the skill at the same place in the repository.
A choice that is stored under the worktree's own folder holds as well, and for that worktree alone.
"""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec import UNSET

from observers.manifests.model import Skill
from observers.paths import is_within
from observers.trust.decide import repository_of_worktree
from observers.trust.store import Grants, Store


class Identity(NamedTuple):
    """A skill's keys in the store: the one that it may share, and that of its own folder."""

    shared: str
    own: str
    #: The project whose trust counts for it.
    root: Path
    #: For a skill in an agent's plugin, the keys of the user's copies of it in every agent.
    copies: tuple[str, ...] = ()

    @property
    def switches(self) -> set[str]:
        """The keys under which a `disable` stops it."""
        return {self.shared, self.own, *self.copies}


def identity(root: Path, skill: Skill) -> Identity:
    """Return the identity of a skill that was found in, or for, the project at `root`."""
    own, package = skill.location, skill.package
    copies = tuple(map(skill.place_in, package.aliases)) if package else ()
    in_project = skill.scope == "project" and (package or is_within(skill.manifest.parent, root))
    repository = repository_of_worktree(root) if in_project else None
    if repository is None or not Path(own).is_relative_to(root):
        return Identity(own, own, root, copies)
    return Identity(str(repository / Path(own).relative_to(root)), own, root, copies)


def is_disabled(store: Store, skill: Identity) -> bool:
    return not skill.switches.isdisjoint(store.disabled)


def disable(store: Store, skill: Identity) -> None:
    store.disabled = sorted({*store.disabled, skill.shared})


def enable(store: Store, skill: Identity) -> None:
    store.disabled = [key for key in store.disabled if key not in skill.switches]


def grants_of(store: Store, skill: Identity) -> Grants:
    return _merged(store, _grant_key(store, skill), skill.own)


def grants_once_trusted(store: Store, skill: Identity, *, follow_edits: bool) -> Grants:
    """Return what the skill would be allowed after a new approval, for the review to show."""
    return _merged(store, skill.own if follow_edits else skill.shared, skill.own)


def grant(store: Store, skill: Identity, more: Grants) -> None:
    key = _grant_key(store, skill)
    store.grants[key] = _with(store.grants.get(key, Grants()), more)


def revoke(store: Store, skill: Identity, fewer: Grants) -> None:
    """Take back the grants named in `fewer`, or all of them if it names none."""
    for key in (_grant_key(store, skill), skill.own):
        held = store.grants.pop(key, Grants())
        left = Grants(
            held.network and not fewer.network,
            held.exec and not fewer.exec,
            tuple(path for path in held.write if path not in fewer.write),
            tuple(name for name in held.env if name not in fewer.env),
            UNSET if fewer.packages else held.packages,
        )
        if Grants() not in (fewer, left):
            store.grants[key] = left


def settings_of(store: Store, skill: Identity) -> dict[str, Any]:
    """Return the user's values. They may be as private as a grant, and reach the same code."""
    return store.settings.get(_grant_key(store, skill), {}) | store.settings.get(skill.own, {})


def set_settings(store: Store, skill: Identity, values: dict[str, Any]) -> None:
    store.settings.pop(skill.own, None)
    store.settings[_grant_key(store, skill)] = values


def _grant_key(store: Store, skill: Identity) -> str:
    """A repository's grants reach no code in a worktree that the user has not approved for them.

    With no approval of its own, a worktree runs only the code that is pinned for the repository.
    """
    if skill.shared != skill.own:
        approval = store.projects.get(store.key_for(skill.root))
        if approval is not None and approval.decision == "trusted" and not approval.shares_grants:
            return skill.own
    return skill.shared


def _merged(store: Store, one: str, other: str) -> Grants:
    return _with(store.grants.get(one, Grants()), store.grants.get(other, Grants()))


def _with(held: Grants, more: Grants) -> Grants:
    return Grants(
        held.network or more.network,
        held.exec or more.exec,
        tuple(sorted({*held.write, *more.write})),
        tuple(sorted({*held.env, *more.env})),
        more.packages or held.packages,
    )
