"""How far this machine confines the code of skills."""

from collections.abc import Iterator

from observers.cli.checks.finding import Facts, Finding


def check(facts: Facts) -> Iterator[Finding]:
    """A skill that is refused for want of confinement is a problem of its own."""
    if (confined := facts.confined) is None:
        return
    if confined.gaps:
        gaps = "; ".join(confined.gaps)
        yield Finding("note", "workers", f"confinement is {confined.level}: {gaps}")
    else:
        yield Finding("ok", "workers", f"confinement is {confined.level}: each probe was refused")
