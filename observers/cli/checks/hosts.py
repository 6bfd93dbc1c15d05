"""Each coding agent: whether it has our hooks, and whether it will run them."""

import os
import sys

from observers.cli.checks.finding import Finding, HostReport, Level
from observers.daemon import checkpoint
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.hosts import Host
from observers.install import scripts, settings
from observers.install.connect import installed_file, read_installs, wanted_hooks
from observers.install.readiness import readiness
from observers.paths import Project


def examine(host: Host, project: Project, findings: list[Finding]) -> HostReport:
    folders = project.folders
    seen = checkpoint.load(Layout(folders)).hosts
    expected = settings.locate(host, folders)
    path = installed_file(host, folders) or expected
    report = HostReport(name=host.name, settings=str(path))
    report.last_event = seen[host.name].last_event if host.name in seen else None

    def find(level: Level, message: str, fix: str | None = None) -> None:
        findings.append(Finding(level, host.name, message, fix))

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
    last = report.last_event and f"last event {report.last_event.astimezone():%Y-%m-%d %H:%M:%S}"
    find("ok", f"installed in {path}{' with the gate' * report.gate}; {last or 'no event yet'}")
    if path != expected:
        find("note", f"not installed in {expected}, which it reads from this shell", install)
    if fault := _hook_fault(Layout(folders), host, hooks, report.gate):
        find("problem", fault, install)
    report.approved, obstacle, fix = readiness(host, path, document, project)
    if obstacle:
        find("note" if report.approved else "problem", obstacle, fix)
    return report


def _hook_fault(layout: Layout, host: Host, hooks: dict[str, str], gate: bool) -> str | None:
    shell = not any(" -m observers." in c for c in hooks.values())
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
