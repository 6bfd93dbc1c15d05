import json
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from observers.cli import options, silence
from observers.cli.grants import UNCONFINED_WARNING, describe_unmet, unmet_needs
from observers.cli.output import (
    describe_record,
    do_not_log_failures,
    say,
    say_entry,
    say_json,
    say_stderr,
    styled,
)
from observers.errors import ObserversError
from observers.journal.entries import Record
from observers.manifests.model import ENTRY_POINT, Skill
from observers.runtime.survey import SkillStatus, Survey
from observers.testing.trial import Trial, find_to_try, past, run_trial, samples
from observers.trust import choices, settings
from observers.util.text import count, printable
from observers.worker.context import NOTIFICATION
from observers.worker.in_host import proof

_KEYS_SHOWN, _WIDTH = 10, 200


def command(
    skill: options.SkillArgument,
    event: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this event. Repeatable.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Send the journal's events instead: 2h, 7d, 2026-01-31."),
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting for this run. Repeatable."),
    ] = None,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Run its code with your full rights, this once.")
    ] = False,
    project: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Send a skill a sample of each event it declares, or your past events. Exits 1 if it fails."""
    start = options.parse_time(since)
    found, status = find_to_try(options.find_project(project), skill)
    for warning in found.warnings:
        say_stderr(warning)
    if status.state != "active":
        raise ObserversError(silence.explain(status))
    # Naming a folder consents to running its code, and not to showing it the journal.
    reason = _why_unapproved(status)
    if start and reason:
        raise ObserversError(reason)
    chosen = status.skill
    kinds = [options.parse_event(name) for each in event or () for name in each.split(",")]
    for kind in kinds:
        if kind not in chosen.hooks:
            raise ObserversError(
                f"{chosen.label} does not declare {kind.__name__}. "
                f"Add it to `runtime_hooks` in {chosen.manifest}."
            )
    for problem in silence.problems_of(chosen):
        say_stderr(problem)
    if not chosen.hooks:
        raise ObserversError(f"{chosen.label} declares no event. `observers events` lists them.")
    obstacle = _why_allow_cannot_help(found, status)
    unmet = None if obstacle else describe_unmet(chosen, status.grants)
    if unmet:
        say_stderr(f"{chosen.label} {unmet}")
    values = choices.settings_of(found.store, status.identity) | settings.parse(chosen, pairs or ())
    do_not_log_failures()
    grants = status.grants
    if start is None:
        sent = samples(found, chosen, kinds or chosen.hooks)
    else:
        only = str(found.project.root) if project or chosen.scope == "project" else None
        sent = past(found, kinds or chosen.hooks, start, only)
        # A skill that posts each event somewhere must not post a month of them again.
        grants = replace(grants, network=False, connect=(), exec=False, write=(), unconfined=False)
        if unconfined:
            say_stderr(
                "Unconfined, it really does for each past event what it would do for a new one."
            )
        elif grants != status.grants:
            say_stderr(
                "Over the past, a skill may not use the network, start programs or write files."
            )
    if unconfined:
        say_stderr(UNCONFINED_WARNING, "red")
        grants = replace(grants, unconfined=True)
    elif proof.needs_confinement(chosen, grants):
        _require_confinement(found)
    access = replace(status.access, grants=grants)
    trial = run_trial(found, chosen, sent, access, values, is_past=start is not None)
    if as_json:
        say_json(_as_json(chosen, trial), indent=2)
    else:
        say(printable(f"{chosen.label} in {chosen.manifest.parent}"), "bold")
        if start is None:
            _show_calls(chosen, trial)
        else:
            _show_past(trial)
        _show_store(trial)
        _show_totals(chosen, trial)
    missing = unmet_needs(chosen, status.grants)
    if obstacle and (missing or any("observers allow " in str(r.data) for r in trial.trouble)):
        say_stderr(f"{chosen.label} ran without {', '.join(missing) or 'that grant'}. {obstacle}")
    raise typer.Exit(1 if trial.trouble else 0)


def _require_confinement(found: Survey) -> None:
    shortfall = proof.shortfall(proof.probe(found.project), found.config.workers)
    if shortfall:
        fix = "To run it with your full rights, add --unconfined."
        raise ObserversError(f"Its code was not run, because {shortfall}. {fix}")


def _why_unapproved(status: SkillStatus) -> str | None:
    verdict = status.verdict
    return verdict.reason if verdict and verdict.decision != "trusted" else None


def _why_allow_cannot_help(found: Survey, status: SkillStatus) -> str | None:
    """Return why `observers allow` does not apply, as for some skills named by their path."""
    if not found.scopes:
        return (
            "`observers allow` reaches only the skills that `observers list` shows. Put this one "
            "in a skills folder, or test it with the `skill_harness` fixture, which takes grants."
        )
    if reason := _why_unapproved(status):
        return f"Only approved code gets what `observers allow` gives, and {reason}"
    return None


def _say_record(record: Record) -> None:
    print("   ", describe_record(record))
    if record.kind == "failure":
        for line in str(record.data.get("traceback") or "").splitlines():
            say(f"      {line}", "dim")


def _show_past(trial: Trial) -> None:
    for record in trial.records:
        say_entry(record.to_dict())
    if not trial.sent:
        say("The journal has none of its events from that time. `observers import` adds the past.")


def _show_calls(skill: Skill, trial: Trial) -> None:
    width = max(len(name) for name in ("worker start", *skill.hook_names))
    if trial.start_ms is not None:
        say(f"  {'worker start':{width}} {trial.start_ms:8.1f} ms", "dim")
    for call in trial.calls:
        name = type(call.event).__name__
        took = "" if call.ms is None else f" {'':{width - len(name)}}{call.ms:8.1f} ms"
        print(f"  {styled(name, 'cyan')}{took}")
        for record in call.records:
            _say_record(record)
    for title, records in (("in the next hour", trial.later), ("worker end", trial.closing)):
        if records:
            say(f"  {title}", "dim")
        for record in records:
            _say_record(record)


def _show_store(trial: Trial) -> None:
    if trial.store:
        say("  its store at the end", "dim")
    for key, value in list(trial.store.items())[:_KEYS_SHOWN]:
        line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        say(printable(f"    {line[:_WIDTH]}{'...' if len(line) > _WIDTH else ''}"))
    more = len(trial.store) - _KEYS_SHOWN
    if more > 0:
        say(f"    and {more:,} more, which --json shows", "dim")


def _show_totals(skill: Skill, trial: Trial) -> None:
    if not skill.sources:
        say(f"It has no {ENTRY_POINT}, so its events only go to the journal.")
    failures = len(trial.trouble)
    records = len(trial.records) - failures
    counts = count(trial.sent, "event"), count(records, "record"), count(failures, "failure")
    nothing = "journalled or delivered" if _notifications(trial) else "journalled"
    say(f"{', '.join(counts)}. Nothing was {nothing}.", "red" if failures else "green")


def _notifications(trial: Trial) -> list[str]:
    return [record.data["text"] for record in trial.records if record.kind == NOTIFICATION]


def _as_json(skill: Skill, trial: Trial) -> dict[str, Any]:
    return {
        "skill": skill.name,
        "scope": skill.scope,
        "ok": not trial.trouble,
        "start_ms": trial.start_ms,
        "events": trial.sent,
        "notifications": _notifications(trial),
        "store": trial.store,
        "calls": [
            {"event": event.to_dict(), "ms": ms, "records": [r.to_dict() for r in records]}
            for event, ms, records in trial.calls
        ],
        "later": [record.to_dict() for record in trial.later],
        "closing": [record.to_dict() for record in trial.closing],
    }
