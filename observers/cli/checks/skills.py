"""Skills: trust, why one may be silent, what removed ones left behind, and confinement."""

import shlex
from collections.abc import Iterator

from observers.cli import silence
from observers.cli.checks.finding import Facts, Finding, Level
from observers.cli.grants import describe_unmet
from observers.hosts import HOSTS
from observers.manifests.model import Skill
from observers.runtime.leftovers import leftovers

# The daemon's runtime emits these itself, whatever the host.
_OUR_OWN = ("Load", "Unload", "Connect", "Disconnect", "TrustVerification")


def check_skills(facts: Facts) -> Iterator[Finding]:
    """Report the project's trust, and why each skill may be silent."""
    yield Finding("ok", "project", f"{facts.project.root} is {facts.survey.verdict.decision}")
    for warning in facts.survey.warnings:
        yield Finding("problem", "settings", warning)
    for status in facts.survey.statuses:
        skill = status.skill
        if status.state != "active":
            prose = any(problem.severity == "note" for problem in skill.problems)
            intended = prose or status.is_spare or status.state in ("disabled", "denied")
            message = f"{status.state}: {status.reason}"
            yield Finding("note" if intended else "problem", skill.label, message)
        elif not skill.bundled:
            yield Finding("ok", skill.label, f"active{_origin(skill)}")
            for problem in silence.problems_of(skill):
                level: Level = "problem" if problem.severity == "error" else "note"
                yield Finding(level, skill.label, str(problem))
            if unmet := describe_unmet(skill, status.grants):
                yield Finding("note", skill.label, unmet)
            yield from _never_sent(skill, facts)


def _origin(skill: Skill) -> str:
    package = skill.package
    if package is None:
        return ""
    return f", from {' '.join(filter(None, (package.id, package.version)))} in {package.agent}"


def _never_sent(skill: Skill, facts: Facts) -> Iterator[Finding]:
    silent = [n for n in skill.hook_names if not (n.endswith(_OUR_OWN) or facts.is_sent(n))]
    for name in silent if facts.installed else ():
        others = [host.name for host in HOSTS.values() if host.gives(name)]
        where = f"It comes from {', '.join(others)}" if others else "No coding agent has it"
        fix = (
            f"{where}. Declare another event in {skill.manifest}, or send it with `observers emit`."
        )
        level: Level = "problem" if len(silent) == len(skill.hooks) else "note"
        yield Finding(level, skill.label, f"the installed hosts never send {name}", fix)


def check_leftovers(facts: Facts) -> Iterator[Finding]:
    """Report what is still stored for skills that have been removed."""
    for each in leftovers(facts.survey):
        subject, name = each.selector or each.location, shlex.quote(each.location)
        if each.has_grants:
            message = "it is gone, and its grants, packages or settings are still kept"
            yield Finding("note", subject, message, f"observers allow {name} --revoke")
        if each.state_dir:
            message = "it is gone, and its store is still kept"
            yield Finding("note", subject, message, f"observers state {name} --clear")


def check_confinement(facts: Facts) -> Iterator[Finding]:
    """Report how far this machine confines skills. `check_skills` reports each refused skill."""
    confined = facts.confined
    if confined is None:
        return
    if confined.gaps:
        gaps = "; ".join(confined.gaps)
        yield Finding("note", "workers", f"confinement is {confined.level}: {gaps}")
    else:
        yield Finding("ok", "workers", f"confinement is {confined.level}: each probe was refused")
