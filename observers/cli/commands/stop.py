from typing import Annotated

import typer

from observers.cli.output import say
from observers.daemon import control
from observers.daemon.layout import Layout
from observers.paths import Folders


def command(
    timeout: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="Wait this long.")] = 90,
) -> None:
    """Deliver what waits in the spool, and end the daemon. The next hook starts it again."""
    if control.stop(Layout(Folders.find()), timeout):
        say("The spool is drained, and the daemon has stopped.")
    else:
        say("The daemon is not running, and nothing waits in the spool.")
