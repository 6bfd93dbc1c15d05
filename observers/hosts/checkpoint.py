"""What the daemon has done so far, kept so that `kill -9` loses nothing and repeats nothing.

A batch's events go to a numbered file in the outbox. Then the checkpoint is replaced, and that
commits the batch: it holds the batch's number, its spool files, and the sessions after it.
The outbox file stays until the events are delivered, so that a new daemon can send the very
same ones again, and the journal stores an event once.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from observers import events, files, log
from observers.events import Event, codec
from observers.hosts.layout import Layout
from observers.hosts.state import Session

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


class _Outbox(Struct):
    version: int
    events: list[tuple[str, bytes]]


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
    return Checkpoint(batch=max(_numbers(layout), default=0))


def commit(layout: Layout, checkpoint: Checkpoint, batch: Sequence[Event]) -> Path:
    """Store a batch and the state after it, and return its file in the outbox."""
    checkpoint.batch += 1
    path = layout.outbox / str(checkpoint.batch)
    try:
        if batch:
            snapshots = [(type(event).__name__, _snapshot(event)) for event in batch]
            outbox = msgspec.msgpack.encode(_Outbox(VERSION, snapshots))
            files.write_atomic(path, outbox, sync=False)
        files.write_atomic(layout.checkpoint, msgspec.msgpack.encode(checkpoint), sync=False)
    except OSError as error:
        # Observers can still be served from memory, and deleting payloads makes room.
        log.warn(f"The daemon cannot save its state: {error}")
    return path


def undelivered(layout: Layout, checkpoint: Checkpoint) -> Iterator[tuple[Path, list[Event]]]:
    """Yield the batches that an earlier daemon committed, and erase what it left half done."""
    for leftover in (*layout.outbox.glob(".*.tmp"), *layout.daemon.glob(".checkpoint.*.tmp")):
        leftover.unlink()
    for number in _numbers(layout):
        path, batch = layout.outbox / str(number), []
        with suppress(OSError, ValueError):
            outbox = msgspec.msgpack.decode(files.read_regular(path), type=_Outbox)
            if outbox.version == VERSION and number <= checkpoint.batch:
                batch = [codec.decode(events.resolve(name), data) for name, data in outbox.events]
        if batch:
            yield path, batch
        else:
            path.unlink()


def _numbers(layout: Layout) -> list[int]:
    return sorted(int(path.name) for path in layout.outbox.glob("*") if path.name.isdecimal())


def _snapshot(event: Event) -> bytes:
    try:
        return codec.encode(event)
    except (ValueError, TypeError, OverflowError):
        return codec.encode_anyhow(event)
