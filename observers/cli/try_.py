import json
import logging
from typing import Annotated, Any

import typer

from observers.cli import options, silence
from observers.cli.output import say, say_json, styled, tell
from observers.errors import ObserversError
from observers.journal.entries import Record
from observers.manifests.model import ENTRY_POINT, Skill
from observers.runtime.survey import survey
from observers.testing.trial import TROUBLE, Trial, run_trial
from observers.util.text import count, printable


def command(
    skill: options.SkillArgument,
    event: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this event. Repeatable.")
    ] = None,
    project: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Send a skill a sample of each event it declares. Exits 1 if it fails."""
    found = survey(options.find_project(project))
    for warning in found.warnings:
        tell(warning)
    status = found.find(skill)
    if status.state != "active":
        raise ObserversError(silence.explain(status))
    chosen = status.skill
    kinds = [options.parse_event(name) for each in event or () for name in each.split(",")]
    for kind in kinds:
        if kind not in chosen.hooks:
            raise ObserversError(
                f"{chosen.label} does not declare {kind.__name__}. "
                f"Add it to `runtime_hooks` in {chosen.manifest}."
            )
    for problem in silence.problems_of(chosen):
        tell(silence.describe_problem(problem))
    if not chosen.hooks:
        raise ObserversError(f"{chosen.label} declares no event. `observers events` lists them.")
    do_not_log_failures()
    trial = run_trial(found, status, kinds or chosen.hooks)
    if as_json:
        say_json(_as_json(chosen, trial), indent=2)
    else:
        _show(chosen, trial)
    raise typer.Exit(1 if trial.trouble else 0)


def do_not_log_failures() -> None:
    """Keep the log from repeating, on stderr, the failures that a command prints itself."""
    logging.getLogger("observers").addFilter(lambda r: not r.getMessage().startswith("Observer "))


def describe_record(record: Record) -> str:
    """Return a record as one line, escaped and coloured."""
    data = record.data
    facts = " ".join(f"{key}={json.dumps(item, ensure_ascii=False)}" for key, item in data.items())
    if record.kind == "failure" and "error_type" in data:
        facts = f"{data['error_type']}: {data.get('error')}"
    kind = styled(printable(record.kind), "red" if record.kind in TROUBLE else "green")
    return f"{kind} {printable(facts)}".rstrip()


def _say_record(record: Record) -> None:
    print("   ", describe_record(record))
    if record.kind == "failure":
        for line in str(record.data.get("traceback") or "").splitlines():
            say(f"      {line}", "dim")


def _show(skill: Skill, trial: Trial) -> None:
    say(printable(f"{skill.label} in {skill.manifest.parent}"), "bold")
    width = max(len(name) for name in ("worker start", *skill.hook_names))
    if trial.start_ms is not None:
        say(f"  {'worker start':{width}} {trial.start_ms:8.1f} ms", "dim")
    for call in trial.calls:
        name = type(call.event).__name__
        took = "" if call.ms is None else f" {'':{width - len(name)}}{call.ms:8.1f} ms"
        print(f"  {styled(name, 'cyan')}{took}")
        for record in call.records:
            _say_record(record)
    if trial.closing:
        say("  worker end", "dim")
        for record in trial.closing:
            _say_record(record)
    if not skill.sources:
        say(f"It has no {ENTRY_POINT}, so its events only go to the journal.")
    failures = len(trial.trouble)
    records = sum(len(call.records) for call in trial.calls) + len(trial.closing) - failures
    tallies = count(len(trial.calls), "event"), count(records, "record"), count(failures, "failure")
    say(f"{', '.join(tallies)}. Nothing was journalled.", "red" if failures else "green")


def _as_json(skill: Skill, trial: Trial) -> dict[str, Any]:
    return {
        "skill": skill.name,
        "scope": skill.scope,
        "ok": not trial.trouble,
        "start_ms": trial.start_ms,
        "calls": [
            {"event": event.to_dict(), "ms": ms, "records": [r.to_dict() for r in records]}
            for event, ms, records in trial.calls
        ],
        "closing": [record.to_dict() for record in trial.closing],
    }
