"""The checks of `observers doctor`: a file for each subject, and a line in `CHECKS`.

A check is a function from `Facts` to findings. It changes nothing, except that a damaged journal
is repaired by whatever finds it so.
"""

from collections.abc import Callable, Iterable

from observers.cli.checks import daemon, hosts, journal, outputs, skills
from observers.cli.checks.finding import Facts, Finding

#: In the order in which their findings are shown, after those of the hosts.
CHECKS: tuple[Callable[[Facts], Iterable[Finding]], ...] = (
    daemon.check_daemon,
    skills.check_skills,
    skills.check_added_skills,
    skills.check_leftovers,
    skills.check_confinement,
    journal.check_repairs,
    journal.check_health,
    outputs.check_export,
    outputs.check_notifications,
    hosts.check_shell_hooks,
)
