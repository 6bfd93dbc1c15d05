"""The user's choices about one skill (`disable`, grants, settings), and the access they give.

A skill in a git worktree has the identity of the skill at the same place in the repository.
A choice that is stored under the worktree's own folder holds as well, and for that worktree alone.
"""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from observers.manifests.metadata import Needs, metadata_of
from observers.manifests.model import Skill
from observers.paths import is_within, real
from observers.trust.decide import approval_for, repository_of_worktree, worktrees_of
from observers.trust.store import LISTS, SWITCHES, Grants, Packages, TrustStore
from observers.util.endpoints import Endpoint


class SkillIdentity(NamedTuple):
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


def identity(root: Path, skill: Skill) -> SkillIdentity:
    """Return the identity of a skill that was found in, or for, the project at `root`."""
    own, package = skill.location, skill.package
    copies = tuple(map(skill.place_in, package.aliases)) if package else ()
    in_project = skill.scope == "project" and (package or is_within(skill.manifest.parent, root))
    repository = repository_of_worktree(root) if in_project else None
    if repository is None or not Path(own).is_relative_to(root):
        return SkillIdentity(own, own, root, copies)
    return SkillIdentity(str(repository / Path(own).relative_to(root)), own, root, copies)


def is_disabled(store: TrustStore, skill: SkillIdentity) -> bool:
    return not skill.switches.isdisjoint(store.disabled)


def disable(store: TrustStore, skill: SkillIdentity) -> None:
    store.disabled = sorted({*store.disabled, skill.shared})


def enable(store: TrustStore, skill: SkillIdentity) -> None:
    store.disabled = [key for key in store.disabled if key not in skill.switches]


def grants_for(asked: Needs) -> Grants:
    """Return what is asked for in the form in which it is stored. Raises `ValueError`."""
    read, write = (
        [os.path.abspath(os.path.expanduser(path)) for path in paths]
        for paths in (asked.read, asked.write)
    )
    return Grants(
        read_project=asked.read_project,
        read=tuple(str(real(path)) for path in read),
        write=tuple(str(real(path)) for path in write),
        aliases=tuple(path for path in (*read, *write) if str(real(path)) != path),
        connect=tuple(str(Endpoint.parse(each)) for each in asked.connect),
        network=asked.network,
        exec=asked.exec,
        env=asked.env,
    )


def grants_of(
    store: TrustStore, skill: SkillIdentity, dependencies: Collection[str] = ()
) -> Grants:
    """Return its grants, with the repository's packages if those are the `dependencies`."""
    key = _grant_key(store, skill)
    grants, shared = _merged(store, key, skill.own), store.grants.get(key, Grants()).packages
    if shared and set(shared.requirements) == set(dependencies):
        return replace(grants, packages=shared)
    return grants


def grants_once_trusted(store: TrustStore, skill: SkillIdentity, *, follow_edits: bool) -> Grants:
    """Return what the skill would be allowed after a new approval, for the review to show."""
    return _merged(store, skill.own if follow_edits else skill.shared, skill.own)


def grant(store: TrustStore, skill: SkillIdentity, more: Grants) -> None:
    if more.has_any:
        _add(store, _grant_key(store, skill), more)


def set_packages(store: TrustStore, skill: SkillIdentity, packages: Packages) -> None:
    """Give packages to this checkout alone, since another branch may declare others."""
    old = store.grants.get(skill.own, Grants()).packages
    if old and old.requirements != packages.requirements:
        for key in _copies_in_worktrees(store, skill):
            if not store.grants.get(key, Grants()).packages:
                _add(store, key, Grants(packages=old))
    _add(store, skill.own, Grants(packages=packages))


def revoke(store: TrustStore, skill: SkillIdentity, fewer: Grants) -> None:
    """Take back the grants named in `fewer`, or all of them and the packages if it names none."""
    keys = {_grant_key(store, skill), skill.own, *_copies_in_worktrees(store, skill)}
    for key in keys:
        left = _without(store.grants.pop(key, Grants()), fewer)
        if fewer.has_any and left != Grants():
            store.grants[key] = left
    if not any(store.grants.get(key, Grants()).has_any for key in keys):
        for key in keys:
            store.grant_pins.pop(key, None)


def settings_of(store: TrustStore, skill: SkillIdentity) -> dict[str, Any]:
    """Return the user's values. They may be as private as a grant, and reach the same code."""
    return store.settings.get(_grant_key(store, skill), {}) | store.settings.get(skill.own, {})


def set_settings(store: TrustStore, skill: SkillIdentity, values: dict[str, Any]) -> None:
    store.settings.pop(skill.own, None)
    store.settings[_grant_key(store, skill)] = values


def _grant_key(store: TrustStore, skill: SkillIdentity) -> str:
    """A repository's grants reach no code in a worktree that the user has not approved for them.

    With no approval of its own, a worktree runs only the code that is pinned for the repository.
    """
    if skill.shared != skill.own:
        approval = store.projects.get(store.key_for(skill.root))
        if approval is not None and approval.decision == "trusted" and not approval.shares_grants:
            return skill.own
    return skill.shared


def _copies_in_worktrees(store: TrustStore, skill: SkillIdentity) -> list[str]:
    """Return the own keys of the skills that share the grants of this one, in its repository."""
    if not Path(skill.shared).is_relative_to(skill.root):
        return []
    place = Path(skill.shared).relative_to(skill.root)
    found = (
        SkillIdentity(skill.shared, str(tree / place), tree) for tree in worktrees_of(skill.root)
    )
    return [each.own for each in found if _grant_key(store, each) == skill.shared]


def _add(store: TrustStore, key: str, more: Grants) -> None:
    store.grants[key] = combined(store.grants.get(key, Grants()), more)


def _merged(store: TrustStore, one: str, other: str) -> Grants:
    return combined(store.grants.get(one, Grants()), store.grants.get(other, Grants()))


def combined(held: Grants, more: Grants) -> Grants:
    changes: dict[str, Any] = {name: True for name in SWITCHES if getattr(more, name)}
    for name in (*LISTS, "aliases"):
        changes[name] = tuple(sorted({*getattr(held, name), *getattr(more, name)}))
    return replace(held, packages=more.packages or held.packages, **changes)


def _without(held: Grants, fewer: Grants) -> Grants:
    changes: dict[str, Any] = {name: False for name in SWITCHES if getattr(fewer, name)}
    for name in LISTS:
        changes[name] = tuple(v for v in getattr(held, name) if v not in getattr(fewer, name))
    paths = {*changes["read"], *changes["write"]}
    aliases = tuple(alias for alias in held.aliases if str(real(alias)) in paths)
    return replace(held, aliases=aliases, **changes)


class Access(msgspec.Struct, frozen=True):
    grants: Grants = Grants()
    #: The roots of the projects that it may read.
    projects: tuple[Path, ...] = ()
    #: The denied projects in or around this one, or among the system's folders, which it reads.
    denied: tuple[Path, ...] = ()


def denied_roots(store: TrustStore) -> tuple[Path, ...]:
    """Return each denied project, and each of its worktrees that has no decision of its own."""
    roots = [Path(root) for root, each in store.projects.items() if each.decision == "denied"]
    trees = [tree for root in roots for tree in worktrees_of(root)]
    return (*roots, *(tree for tree in trees if store.key_for(tree) not in store.projects))


def access_of(
    store: TrustStore, root: Path, skill: Skill, known_as: SkillIdentity, denied: tuple[Path, ...]
) -> Access:
    """Return what a skill that observes the project at `root` may reach, if it is active."""
    grants = grants_of(store, known_as, metadata_of(skill).dependencies)
    projects = [known_as.root] if skill.scope == "project" else []
    if grants.read_project and root not in projects and not _is_denied(store, root, denied):
        projects.append(root)
    # A decision on a project elsewhere must not restart the worker.
    near = (each for each in denied if is_within(each, root) or is_within(root, each))
    below_usr = (each for each in denied if each.is_relative_to("/usr"))
    return Access(grants, tuple(projects), tuple(dict.fromkeys((*near, *below_usr))))


def _is_denied(store: TrustStore, root: Path, denied: tuple[Path, ...]) -> bool:
    """A clone or submodule in a denied project is denied too, until it is trusted itself."""
    if approval := approval_for(store, root):
        return approval.decision == "denied"
    return any(is_within(root, each) for each in denied)
