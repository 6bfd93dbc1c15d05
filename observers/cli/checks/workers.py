"""Whether this machine can confine the code of skills."""

from collections.abc import Iterator

from observers.cli.checks.finding import Facts, Finding
from observers.worker.supervisor import probe, shortfall


def check(facts: Facts) -> Iterator[Finding]:
    active = (status.skill for status in facts.survey.statuses if status.state == "active")
    if not any(skill.sources and not skill.bundled for skill in active):
        return
    if refusal := shortfall(probe(facts.project), facts.survey.config.workers):
        yield Finding("problem", "workers", refusal)
