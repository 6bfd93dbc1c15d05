import shlex
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
import typer

from observers import otel
from observers.cli import silence
from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json
from observers.daemon.layout import Layout
from observers.events import BeforeToolExecution
from observers.hooks.shell import Skipped, verify_shell_hooks
from observers.hosts import HOSTS
from observers.install.diagnosis import RECENT_SECONDS, Diagnosis, Finding, HostReport, Level
from observers.journal import reader
from observers.manifests.model import Skill
from observers.runtime.survey import Survey, survey
from observers.worker.supervisor import probe, shortfall

_COLOURS = {"ok": None, "note": "yellow", "problem": "red"}
# The daemon's runtime emits these itself, whatever the host.
_OUR_OWN = ("Load", "Unload", "Connect", "Disconnect", "TrustVerification")


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Find out why an observer is silent. Exits 1 if there is a problem."""
    found = survey(find_project(project))
    diagnosis = Diagnosis(found.project)
    hosts = [host for host in diagnosis.hosts if host.installed]
    findings = [
        *[Finding("problem", "hosts", silence.NO_HOST)] * (not hosts),
        *diagnosis.findings,
        *_skills(found, hosts),
        *_health(found),
        *(Finding("problem", "export", message) for message in otel.problems(found.project)),
        *_shell_hooks(found, hosts),
    ]
    problems = sum(finding.level == "problem" for finding in findings)
    if as_json:
        _print_json(found, diagnosis, findings)
    else:
        for level, subject, message, fix in findings:
            say(f"{level:<8} {subject}: {message}", _COLOURS[level])
            if fix:
                say(f"{'':<8} Fix: {fix}")
    if problems:
        raise typer.Exit(1)


def _print_json(found: Survey, diagnosis: Diagnosis, findings: list[Finding]) -> None:
    folders, daemon = found.project.folders, diagnosis.daemon
    paths = {**msgspec.structs.asdict(folders), "spool": Layout(folders).spool}
    report = {
        "ok": all(finding.level != "problem" for finding in findings),
        "project": {"root": str(found.project.root), "trust": found.verdict.decision},
        "folders": {name: str(path) for name, path in paths.items()},
        "hosts": msgspec.to_builtins(diagnosis.hosts),
        "daemon": {
            "running": daemon is not None,
            "pid": daemon and daemon.pid,
            "release": daemon and daemon.release,
        },
        "spool": msgspec.to_builtins(diagnosis.spool),
        "findings": [finding._asdict() for finding in findings],
    }
    say_json(report, indent=2)


def _skills(found: Survey, hosts: list[HostReport]) -> Iterator[Finding]:
    yield Finding("ok", "project", f"{found.project.root} is {found.verdict.decision}")
    for warning in found.warnings:
        yield Finding("problem", "settings", warning)
    for status in found.statuses:
        skill = status.skill
        if status.state != "active":
            prose = any(problem.severity == "note" for problem in skill.problems)
            meant = prose or status.state in ("disabled", "denied")
            message = f"{status.state}: {status.reason}"
            yield Finding("note" if meant else "problem", skill.label, message)
        elif not skill.bundled:
            yield Finding("ok", skill.label, "active")
            for problem in silence.problems_of(skill):
                level: Level = "problem" if problem.severity == "error" else "note"
                yield Finding(level, skill.label, silence.describe_problem(problem))
            yield from _never_sent(skill, hosts)
    if any(s.state == "active" and s.skill.sources and not s.skill.bundled for s in found.statuses):
        refusal = shortfall(probe(found.project), found.config.workers)
        yield from [Finding("problem", "workers", refusal)] if refusal else []


def _is_sent(event: str, hosts: list[HostReport]) -> bool:
    return any(HOSTS[host.name].gives(event) for host in hosts)


def _never_sent(skill: Skill, hosts: list[HostReport]) -> Iterator[Finding]:
    silent = [n for n in skill.hook_names if not (n.endswith(_OUR_OWN) or _is_sent(n, hosts))]
    for name in silent if hosts else ():
        others = [host.name for host in HOSTS.values() if host.gives(name)]
        where = f"It comes from {', '.join(others)}" if others else "No coding agent has it"
        fix = (
            f"{where}. Declare another event in {skill.manifest}, or send it with `observers emit`."
        )
        level: Level = "problem" if len(silent) == len(skill.hooks) else "note"
        yield Finding(level, skill.label, f"the installed hosts never send {name}", fix)


def _health(found: Survey) -> Iterator[Finding]:
    health, warnings = silence.read_health(found.project)
    for warning in warnings:
        yield Finding("problem", "journal", warning)
    since = datetime.now(UTC) - timedelta(seconds=RECENT_SECONDS)
    journal, root = found.project.folders.journal_file, str(found.project.root)
    recent = reader.health(journal, reader.Query(since=since), root) if health else {}
    labels = {status.skill.label for status in found.statuses}
    for label, tally in health.items():
        if (label in labels or label.startswith("host:")) and (tally.failures or tally.dropped):
            summary = silence.describe_health(label, tally).removeprefix(f"{label}: ")
            fix = f"See why with: observers log --skill {shlex.quote(label)}"
            level: Level = "problem" if label in recent else "note"
            yield Finding(level, label, summary.rpartition("\n")[0], fix)


def _shell_hooks(found: Survey, hosts: list[HostReport]) -> Iterator[Finding]:
    guards = False
    for entry in verify_shell_hooks(found.project):
        if isinstance(entry, Skipped):
            yield Finding("problem", "shell hooks", str(entry))
        else:
            guards |= entry.kind is BeforeToolExecution
            if hosts and not _is_sent(entry.kind.__name__, hosts):
                message = f"{entry.name} waits for {entry.event}, which no installed host sends"
                fix = f"Choose another event in {entry.path}, or send it with `observers check`."
                yield Finding("note", "shell hooks", message, fix)
    for host in hosts:
        if guards and not host.gate:
            message = "your `before_tool_use` hooks run, but cannot deny its tool calls"
            yield Finding("note", host.name, message, f"observers install {host.name} --gate")
