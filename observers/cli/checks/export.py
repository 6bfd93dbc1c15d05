"""What keeps events from being exported."""

from collections.abc import Iterator

from observers import otel
from observers.cli.checks.finding import Facts, Finding


def check(facts: Facts) -> Iterator[Finding]:
    for message in otel.problems(facts.project):
        yield Finding("problem", "export", message)
