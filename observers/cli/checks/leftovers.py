"""What is still kept for skills that are gone."""

import shlex
from collections.abc import Iterator

from observers.cli.checks.finding import Facts, Finding
from observers.runtime.leftovers import leftovers


def check(facts: Facts) -> Iterator[Finding]:
    for each in leftovers(facts.survey):
        subject, name = each.selector or each.location, shlex.quote(each.location)
        if each.has_grants:
            message = "it is gone, and its grants, packages or settings are still kept"
            yield Finding("note", subject, message, f"observers allow {name} --revoke")
        if each.state_dir:
            message = "it is gone, and its store is still kept"
            yield Finding("note", subject, message, f"observers state {name} --clear")
