"""The daemon from outside: is it there, waking it, and stopping it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from observers.daemon import launch, processes, spool, variables
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.util import files

# A request to stop is renewed while somebody waits for it, so that a stale one means nothing.
_REQUEST_SECONDS = 3


class DaemonIdentity(msgspec.Struct, frozen=True):
    """Who the daemon is."""

    pid: int
    birth: str | None
    release: str
    python: str
    #: The granted variables that no agent has given it, though payloads have come.
    lacks: frozenset[str] = frozenset()

    def yields_to(self, other: "DaemonIdentity") -> bool:
        """Say whether `other` is of a later release."""
        ours, theirs = ([*map(int, re.findall(r"\d+", each.release))] for each in (self, other))
        return ours < theirs


def prepare(layout: Layout) -> None:
    """Create what must be there before the disk is full, and the pipes from hooks to the daemon.

    Where there are no named pipes, the daemon polls.
    """
    files.make_private_dir(layout.daemon)
    for tally in (layout.rejected, layout.unwritten):
        with suppress(OSError):
            tally.touch(0o600, exist_ok=False)
    for pipe in (layout.wake, layout.variables):
        with suppress(OSError, AttributeError):
            if not pipe.is_fifo():
                pipe.unlink(missing_ok=True)
                os.mkfifo(pipe, 0o600)
    variables.ask_hooks(layout)


def announce(layout: Layout, daemon: DaemonIdentity) -> None:
    """Say who the daemon is."""
    files.write_atomic(layout.identity, msgspec.json.encode(daemon), sync=False)


def latest(layout: Layout) -> DaemonIdentity | None:
    """Return the daemon that is at work, or else the last that was."""
    try:
        return msgspec.json.decode(files.read_regular(layout.identity), type=DaemonIdentity)
    except (OSError, ValueError):
        return None


def running(layout: Layout) -> DaemonIdentity | None:
    """Return the daemon that is at work, if one is."""
    if (found := latest(layout)) is None:
        return None
    alive = processes.birth(found.pid) == found.birth if found.birth else _held(layout.working)
    return found if alive else None


def wake(layout: Layout) -> bool:
    """Have the daemon look at the spool, and say whether one will. It may still be starting."""
    if not layout.wake.is_fifo():
        return _held(layout.serving)
    try:
        descriptor = os.open(layout.wake, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):
        os.write(descriptor, b"\n")
    os.close(descriptor)
    return True


def request_stop(layout: Layout) -> None:
    layout.stop.touch(0o600)


def stop_requested(layout: Layout) -> bool:
    try:
        return abs(time.time() - layout.stop.stat().st_mtime) < _REQUEST_SECONDS
    except OSError:
        return False


def stop(layout: Layout, timeout: float) -> bool:
    """Have the spool drained and the daemon end, and say whether there was any such work."""
    if not layout.daemon.is_dir() and not spool.names(layout):
        return False
    files.make_private_dir(layout.daemon)
    deadline, found, drained = time.monotonic() + timeout, False, False
    try:
        while time.monotonic() < deadline:
            request_stop(layout)
            if wake(layout) or running(layout) or _held(layout.working):
                found = True
                time.sleep(0.02)
            elif drained or not (spool.names(layout) or any(layout.outbox.glob("[0-9]*"))):
                return found
            else:
                found = drained = True
                _drain(layout, deadline)
    finally:
        layout.stop.unlink(missing_ok=True)
    raise _still_at_work(layout, timeout)


@contextmanager
def paused(layout: Layout, timeout: float) -> Iterator[None]:
    """End the daemon, and keep the next one from its files during a `with` block."""
    import filelock

    working, deadline = filelock.FileLock(layout.working, mode=0o600), time.monotonic() + timeout
    while not working.is_locked:
        try:
            working.acquire(timeout=0.05)
        except filelock.Timeout:
            if time.monotonic() > deadline:
                raise _still_at_work(layout, timeout) from None
            request_stop(layout)
            wake(layout)
    try:
        layout.stop.unlink(missing_ok=True)
        yield
    finally:
        working.release()


def _still_at_work(layout: Layout, timeout: float) -> ObserversError:
    daemon = running(layout)
    kill = f", or end it with: kill -9 {daemon.pid} (no event is lost)" if daemon else ""
    return ObserversError(f"The daemon is still at work after {timeout:g} s. Try again{kill}.")


def _drain(layout: Layout, deadline: float) -> None:
    daemon = launch.spawn(layout)
    while daemon.poll() is None and time.monotonic() < deadline:
        request_stop(layout)
        time.sleep(0.02)
    if daemon.returncode:
        raise ObserversError(f"The daemon failed. See {layout.start_log} and {layout.log}.")


def _held(lock: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(lock, timeout=0, mode=0o600):
            return False
    except filelock.Timeout:
        return True
