"""How long the daemon waits for things. Tests shorten the waits through a file in its folder."""

import msgspec

from observers.daemon.layout import Layout
from observers.util import files


class Waits(msgspec.Struct, frozen=True):
    """In seconds, but for the last."""

    #: Between looks at the spool, the agents' processes and the config, when no hook wakes us.
    tick: float = 1.0
    #: For a hook that may still be writing, though its process or its agent's has gone.
    grace: float = 1.0
    #: For the last tokens of a turn that has stopped, and for a sign that it goes on.
    tokens: float = 0.8
    #: For observers and shell hooks, when a project is closed.
    close: float = 10.0
    #: How many of a project's batches the outbox keeps for observers that are behind.
    batches: int = 5000


def read_waits(layout: Layout) -> Waits:
    try:
        return msgspec.json.decode(files.read_regular(layout.waits), type=Waits)
    except (OSError, ValueError):
        return Waits()
