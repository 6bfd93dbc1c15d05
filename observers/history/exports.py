"""Merging what `observers export` wrote, on this machine or another."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from observers import events
from observers.config import Config
from observers.history.outcome import ImportProblem, ImportResult
from observers.history.prepare import Preparer
from observers.journal import imports
from observers.journal.rows import EntryRow
from observers.paths import Project

_BATCH_ROWS = 2000
_BATCH_CHARACTERS = 8 << 20


def merge(
    here: Project,
    config: Config,
    name: str,
    lines: Iterable[str],
    parse: Callable[[str], Mapping[str, Any]],
    outcome: ImportResult,
    *,
    again: bool,
) -> None:
    """Store the events of one file, with their own ids, projects and origins.

    `parse` raises `ValueError` for a bad line. That is noted, and the rest are still stored.
    """
    outcome.found[name] = outcome.read[name] = 1
    preparer = Preparer(here, config)
    rows: list[EntryRow] = []
    size = 0
    with imports.importer(here.folders.journal_file, config, again=again) as importer:
        for number, line in enumerate(lines, 1):
            if line := line.strip().lstrip("\ufeff"):
                try:
                    rows += preparer.rows(_events(parse(line), line))
                except ValueError as error:
                    outcome.problems.append(ImportProblem(name, str(error), number))
            size += len(line)
            if size > _BATCH_CHARACTERS or len(rows) == _BATCH_ROWS:
                importer.merge(rows, outcome.added[name])
                rows, size = [], 0
        importer.merge(rows, outcome.added[name])
        outcome.crowded_out += importer.crowded_out


def _events(data: Mapping[str, Any], line: str) -> list[events.Event]:
    if "event" not in data and "record" in data:
        return []  # `log --json` prints skills' records too, and those are not merged.
    if "event" not in data:
        raise ValueError("not an exported event. For agents' own transcripts, name no file")
    if not data.get("timestamp"):
        raise ValueError("the event has no `timestamp`")
    own = data.get("event_id") or hashlib.sha256(line.encode()).hexdigest()[:24]
    return [events.from_dict({**data, "event_id": own})]
