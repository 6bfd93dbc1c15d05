"""The daemon and the spool: whether payloads are taken, and how many were lost."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from observers.cli.checks.finding import RECENT_SECONDS, Facts, Finding
from observers.daemon import control, spool
from observers.daemon.layout import Layout
from observers.util import files
from observers.util.text import count

_STUCK_SECONDS = 10


def check(facts: Facts) -> Iterator[Finding]:
    layout = Layout(facts.project.folders)
    waiting = spool.pending(layout)
    yield _daemon(layout, waiting)
    yield from _spool(layout, waiting)


def report(layout: Layout) -> dict[str, object]:
    """Return `daemon` and `spool` of `doctor --json`."""
    daemon, waiting = control.running(layout), spool.pending(layout)
    return {
        "daemon": {
            "running": daemon is not None,
            "pid": daemon and daemon.pid,
            "release": daemon and daemon.release,
        },
        "spool": {
            "waiting": len(waiting),
            "bytes": sum(item.size for item in waiting),
            "set_aside": _tally(layout.rejected)[0],
            "dropped": _tally(layout.dropped)[0],
        },
    }


def _daemon(layout: Layout, waiting: list[spool.Item]) -> Finding:
    if daemon := control.running(layout):
        return Finding("ok", "daemon", f"running (pid {daemon.pid}, release {daemon.release})")
    if (failure := _last_line(layout.start_log)) and waiting:
        return Finding("problem", "daemon", f"it failed: {failure}", f"See {layout.start_log}")
    return Finding("ok", "daemon", "not running; the next hook starts it")


def _spool(layout: Layout, waiting: list[spool.Item]) -> Iterator[Finding]:
    message = f"{count(len(waiting), 'payload')} waiting"
    age = (datetime.now(UTC) - waiting[0].at).total_seconds() if waiting else 0
    if age > _STUCK_SECONDS:
        yield Finding("problem", "spool", f"{message}, for {age:,.0f} s", "observers stop")
    else:
        yield Finding("ok", "spool", message)
    config = layout.folders.config_file
    losses = (
        (layout.rejected, "set aside as unusable", f"See why in {layout.log}"),
        (layout.dropped, "dropped: the spool was full", f"Raise `daemon.spool_mb` in {config}"),
    )
    for tally, what, fix in losses:
        number, recent = _tally(tally)
        if number:
            message = f"{count(number, 'payload')} {what}"
            yield Finding("problem" if recent else "note", "spool", message, fix)


def _tally(path: Path) -> tuple[int, bool]:
    """Return a count that is kept as a file's length, and whether it has grown lately."""
    try:
        status = path.stat()
    except OSError:
        return 0, False
    return status.st_size, time.time() - status.st_mtime < RECENT_SECONDS


def _last_line(path: Path) -> str:
    try:
        return files.read_regular(path).decode(errors="replace").strip().rpartition("\n")[2]
    except OSError:
        return ""
