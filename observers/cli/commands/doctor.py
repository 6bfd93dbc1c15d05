from typing import Annotated

import msgspec
import typer

from observers.cli.checks import CHECKS, daemon, hosts, outputs
from observers.cli.checks.finding import Facts, Finding, HostReport
from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json
from observers.daemon.layout import Layout
from observers.runtime.confinement import with_refusals
from observers.runtime.survey import Survey, survey

_COLOURS = {"ok": None, "note": "yellow", "problem": "red"}


def command(
    send_test: Annotated[
        bool, typer.Option("--notify", help="Send a test notification to every channel.")
    ] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find out why an observer is silent. Exits 1 if there is a problem."""
    found, confined = with_refusals(survey(find_project(project)))
    reports, findings = hosts.examine(found.project)
    facts = Facts(found, [report for report in reports if report.installed], confined)
    if send_test:
        findings += outputs.send_test(facts)
    findings += [finding for check in CHECKS for finding in check(facts)]
    if as_json:
        _print_json(found, reports, findings)
    else:
        for level, subject, message, fix in findings:
            say(f"{level:<8} {subject}: {message}", _COLOURS[level])
            if fix:
                say(f"{'':<8} Fix: {fix}")
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)


def _print_json(found: Survey, reports: list[HostReport], findings: list[Finding]) -> None:
    layout = Layout(found.project.folders)
    paths = {**msgspec.structs.asdict(layout.folders), "spool": layout.spool}
    report = {
        "ok": all(finding.level != "problem" for finding in findings),
        "project": {"root": str(found.project.root), "trust": found.verdict.decision},
        "folders": {name: str(path) for name, path in paths.items()},
        "hosts": msgspec.to_builtins(reports),
        **daemon.report(layout),
        "findings": [finding._asdict() for finding in findings],
    }
    say_json(report, indent=2)
