"""All that one skill's worker may reach in one project: its grants, and the project's files."""

from pathlib import Path

import msgspec

from observers.manifests.metadata import metadata_of
from observers.manifests.model import Skill
from observers.paths import is_within
from observers.trust.choices import SkillIdentity, grants_of
from observers.trust.decide import approval_for, worktrees_of
from observers.trust.store import Grants, TrustStore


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
    """A clone or submodule in a denied project is closed with it, until it is trusted itself."""
    if approval := approval_for(store, root):
        return approval.decision == "denied"
    return any(is_within(root, each) for each in denied)
