"""What a skill asks for and has not got, in the words that every command uses."""

import shlex

from observers.cli.grants import as_flags
from observers.manifests.metadata import metadata_of
from observers.manifests.model import Skill
from observers.paths import real
from observers.trust.choices import grants_for
from observers.trust.store import Grants


def asked(skill: Skill) -> Grants:
    """Return the grants that would meet a skill's `needs`."""
    return grants_for(metadata_of(skill).needs)


def unmet(skill: Skill, held: Grants) -> list[str]:
    """Return each need, as a flag of `allow`, and each dependency that `held` does not cover."""
    wanted, installed = asked(skill), held.packages.requirements if held.packages else ()
    missing = Grants(env=tuple(name for name in wanted.env if name not in held.env))
    if not held.unconfined:
        missing = Grants(
            read_project=wanted.read_project and not held.read_project and skill.scope != "project",
            read=_outside(wanted.read, (*held.read, *held.write)),
            write=_outside(wanted.write, held.write),
            connect=() if held.network else tuple(sorted({*wanted.connect} - {*held.connect})),
            network=wanted.network and not held.network,
            exec=wanted.exec and not held.exec,
            env=missing.env,
        )
    flags = as_flags(missing)
    packages = [each for each in metadata_of(skill).dependencies if each not in installed]
    return [flags, *packages] if flags else packages


def describe_unmet(skill: Skill, held: Grants) -> str | None:
    """Return "asks for ... To give it that, run: ...", or `None` if it lacks nothing."""
    if not (missing := unmet(skill, held)):
        return None
    fix = f"observers allow {shlex.quote(skill.selector)} --needs"
    return f"asks for {', '.join(missing)}. To give it that, run: {fix}"


def _outside(paths: tuple[str, ...], granted: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(path for path in paths if not any(map(real(path).is_relative_to, granted)))
