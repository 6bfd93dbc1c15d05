"""What may keep a coding agent's events from arriving: its settings, the hook, spool and daemon."""

import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from observers.daemon import checkpoint, control, spool
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.hosts import HOSTS, Host
from observers.install import scripts, settings
from observers.install.connect import installed_file, read_installs, wanted_hooks
from observers.install.readiness import readiness
from observers.paths import Project
from observers.util import files
from observers.util.text import count

Level = Literal["ok", "note", "problem"]
#: A loss older than this is history, and no longer a problem.
RECENT_SECONDS = 86_400
_STUCK_SECONDS = 10


class Finding(NamedTuple):
    level: Level
    subject: str
    message: str
    fix: str | None = None


class HostReport(Struct, kw_only=True):
    name: str
    settings: str
    installed: bool = False
    approved: bool | None = None
    gate: bool = False
    last_event: datetime | None = None


class SpoolReport(Struct):
    waiting: int
    bytes: int
    set_aside: int
    dropped: int


class Diagnosis:
    """Reads, and changes nothing."""

    def __init__(self, project: Project) -> None:
        self._project, self._layout = project, Layout(project.folders)
        self._seen = checkpoint.load(self._layout).hosts
        self.findings: list[Finding] = []
        self.hosts = [self._host(host) for host in HOSTS.values()]
        self.daemon = control.running(self._layout)
        self._waiting = spool.pending(self._layout)
        self.spool = SpoolReport(
            len(self._waiting),
            sum(item.size for item in self._waiting),
            _tally(self._layout.rejected)[0],
            _tally(self._layout.dropped)[0],
        )
        self.findings += [*self._daemon(), *self._spool()]

    def _host(self, host: Host) -> HostReport:
        folders = self._project.folders
        expected = settings.locate(host, folders)
        path = installed_file(host, folders) or expected
        report = HostReport(name=host.name, settings=str(path))
        report.last_event = self._seen[host.name].last_event if host.name in self._seen else None

        def find(level: Level, message: str, fix: str | None = None) -> None:
            self.findings.append(Finding(level, host.name, message, fix))

        try:
            document = settings.parse(host, path, settings.read(path))
        except ObserversError as error:
            find("problem", str(error))
            return report
        hooks = {event: entry["command"] for event, _, _, entry in settings.ours(document)}
        report.installed, report.gate = bool(hooks), any(map(scripts.is_gate, hooks.values()))
        install = f"observers install {host.name}{' --gate' * report.gate}"
        if not hooks:
            find("note", "not installed", install)
            return report
        last = (
            report.last_event and f"last event {report.last_event.astimezone():%Y-%m-%d %H:%M:%S}"
        )
        find("ok", f"installed in {path}{' with the gate' * report.gate}; {last or 'no event yet'}")
        if path != expected:
            find("note", f"not installed in {expected}, which it reads from this shell", install)
        if fault := self._hook_fault(host, hooks, report.gate):
            find("problem", fault, install)
        report.approved, obstacle, fix = readiness(host, path, document, self._project)
        if obstacle:
            find("note" if report.approved else "problem", obstacle, fix)
        return report

    def _hook_fault(self, host: Host, hooks: dict[str, str], gate: bool) -> str | None:
        layout, shell = self._layout, not any(" -m observers." in c for c in hooks.values())
        if missing := [event for event in host.handlers if event not in hooks]:
            return f"our hook is missing from: {', '.join(missing)}"
        wanted = wanted_hooks(layout, host, gate=gate, shell=shell)
        if any(hooks[event] != entry["command"] for event, entry in wanted.items()):
            return "the hook is from another installation, or writes to other folders than ours"
        for script in scripts.scripts(layout, host, gate=gate) if shell else ():
            if not script.is_file():
                return f"the hook's script {script} is missing"
        installs = read_installs(layout)
        if os.path.dirname(installs.python) != os.path.dirname(sys.executable):
            return f"the hook runs another installation: {installs.python or 'unknown'}"
        return None

    def _daemon(self) -> Iterator[Finding]:
        layout, daemon = self._layout, self.daemon
        if daemon:
            yield Finding("ok", "daemon", f"running (pid {daemon.pid}, release {daemon.release})")
        elif (failure := _last_line(layout.start_log)) and self._waiting:
            yield Finding("problem", "daemon", f"it failed: {failure}", f"See {layout.start_log}")
        else:
            yield Finding("ok", "daemon", "not running; the next hook starts it")

    def _spool(self) -> Iterator[Finding]:
        layout, waiting = self._layout, f"{count(self.spool.waiting, 'payload')} waiting"
        age = (datetime.now(UTC) - self._waiting[0].at).total_seconds() if self._waiting else 0
        if age > _STUCK_SECONDS:
            yield Finding("problem", "spool", f"{waiting}, for {age:,.0f} s", "observers stop")
        else:
            yield Finding("ok", "spool", waiting)
        config = self._project.folders.config_file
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
