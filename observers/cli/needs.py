"""What a skill asks for and has not got, in the words that every command uses."""

import os
import shlex

from observers.cli import silence
from observers.manifests.metadata import metadata_of
from observers.manifests.model import Skill
from observers.paths import real
from observers.trust.store import Grants


def asked(skill: Skill) -> Grants:
    """Return the grants that would meet a skill's `needs`."""
    needs = metadata_of(skill).needs
    paths = tuple(str(real(os.path.expanduser(path))) for path in needs.write)
    return Grants(needs.network, needs.exec, paths, needs.env)


def unmet(skill: Skill, held: Grants) -> list[str]:
    """Return each need, as a flag of `allow`, and each dependency that `held` does not cover."""
    wanted, installed = asked(skill), held.packages.requirements if held.packages else ()
    missing = Grants(
        wanted.network and not held.network,
        wanted.exec and not held.exec,
        tuple(p for p in wanted.write if not any(real(p).is_relative_to(h) for h in held.write)),
        tuple(name for name in wanted.env if name not in held.env),
    )
    flags = silence.describe_grants(missing)
    packages = [each for each in metadata_of(skill).dependencies if each not in installed]
    return [flags, *packages] if flags else packages


def describe_unmet(skill: Skill, held: Grants) -> str | None:
    """Return "asks for ... To give it that, run: ...", or `None` if it lacks nothing."""
    if not (missing := unmet(skill, held)):
        return None
    fix = f"observers allow {shlex.quote(skill.selector)} --needs"
    return f"asks for {', '.join(missing)}. To give it that, run: {fix}"
