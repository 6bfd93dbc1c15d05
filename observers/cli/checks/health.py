"""The failures and drops that the journal has recorded."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from observers.cli import silence
from observers.cli.checks.finding import RECENT_SECONDS, Facts, Finding, Level
from observers.journal import reader


def check(facts: Facts) -> Iterator[Finding]:
    health, warnings = silence.read_health(facts.project)
    for warning in warnings:
        yield Finding("problem", "journal", warning)
    since = datetime.now(UTC) - timedelta(seconds=RECENT_SECONDS)
    journal, root = facts.project.folders.journal_file, str(facts.project.root)
    recent = reader.health(journal, reader.Query(since=since), root) if health else {}
    labels = {status.skill.label for status in facts.survey.statuses}
    for label, tally in health.items():
        if (label in labels or label.startswith("host:")) and (tally.failures or tally.dropped):
            summary = silence.describe_health(label, tally).removeprefix(f"{label}: ")
            fix = f"See why with: observers log --skill {shlex.quote(label)}"
            level: Level = "problem" if label in recent else "note"
            yield Finding(level, label, summary.rpartition("\n")[0], fix)
    if health:
        lately = reader.crowded_out(journal, since)
        config = facts.project.folders.config_file
        fix = f"Disable the skill that fills it, or raise `journal.max_mb` in {config}"
        for message in lately or reader.crowded_out(journal):
            yield Finding("problem" if lately else "note", "journal", message, fix)
