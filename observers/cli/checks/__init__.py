"""The checks of `observers doctor`: a file for each subject, and a line in `CHECKS`.

A check is a function from `Facts` to findings. It changes nothing, except that a damaged journal
is repaired by whatever finds it so.
"""

from collections.abc import Callable, Iterable

from observers.cli.checks import (
    daemon,
    export,
    health,
    journal,
    leftovers,
    notify,
    shell_hooks,
    skills,
    workers,
)
from observers.cli.checks.finding import Facts, Finding

#: In the order in which their findings are shown, after those of the hosts.
CHECKS: tuple[Callable[[Facts], Iterable[Finding]], ...] = (
    daemon.check,
    skills.check,
    leftovers.check,
    workers.check,
    journal.check,
    health.check,
    export.check,
    notify.check,
    shell_hooks.check,
)
