"""What the daemon has done so far, kept so that `kill -9` loses nothing and repeats nothing.

A batch's events go to a numbered file in the outbox. Then the checkpoint is replaced, and that
commits the batch: it holds the batch's number, its spool files, and the sessions after it.
"""

from datetime import datetime

import msgspec
from msgspec import Struct

from observers.daemon import outbox
from observers.daemon.layout import Layout
from observers.hosts.state import Session
from observers.util import files, log

VERSION = 1


class Origin(Struct, kw_only=True):
    """Where an open session's payloads come from."""

    project: str
    seen: datetime
    desktop: dict[str, str] = {}
    pid: int | None = None
    birth: str | None = None
    #: Whether `pid` is known to be the host, and no wrapper that ends with each hook.
    certain: bool = False
    crashed: bool = False


class HostState(Struct):
    sessions: dict[str, Session] = {}
    origins: dict[str, Origin] = {}
    last_event: datetime | None = None


class Checkpoint(Struct):
    version: int = VERSION
    batch: int = 0
    #: The keys of the last batch's spool files, which may not have been deleted yet.
    done: list[str] = []
    hosts: dict[str, HostState] = {}


def load(layout: Layout) -> Checkpoint:
    """Return the checkpoint, or a new one if there is none that this release can read."""
    try:
        found = msgspec.msgpack.decode(files.read_regular(layout.checkpoint), type=Checkpoint)
        if found.version == VERSION:
            return found
    except FileNotFoundError:
        return Checkpoint()
    except (OSError, ValueError):
        pass
    log.warn(f"{layout.checkpoint} is damaged or from another version. Open sessions start anew.")
    return Checkpoint(batch=max(outbox.numbers(layout), default=0))


def commit(layout: Layout, checkpoint: Checkpoint, arrivals: list[outbox.Arrival]) -> outbox.Batch:
    """Store a batch and the state after it."""
    checkpoint.batch += 1
    batch = outbox.Batch(layout, checkpoint.batch)
    try:
        if arrivals:
            batch.write(arrivals)
        files.write_atomic(layout.checkpoint, msgspec.msgpack.encode(checkpoint), sync=False)
    except OSError as error:
        # Observers can still be served from memory, and deleting payloads makes room.
        log.warn(f"The daemon cannot save its state: {error}")
    return batch


def erase_leftovers(layout: Layout) -> None:
    """Erase the checkpoints that a killed daemon left half written."""
    for leftover in layout.daemon.glob(f".{layout.checkpoint.name}.*.tmp"):
        leftover.unlink()
