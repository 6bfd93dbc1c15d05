"""What only `status --json` tells of a session: how to resume it, and how near its limits it is."""

import sqlite3
from collections.abc import Iterable, Sequence

from msgspec import Struct

from observers.events import AfterCompaction, AfterModelCall, Event
from observers.journal.model_calls import latest_calls
from observers.journal.starts import folder_of


class Details(Struct, frozen=True):
    resume: str | None = None
    context_percent: float | None = None
    plan_percent: float | None = None


def read_details(connection: sqlite3.Connection, session: str, host: str | None) -> Details:
    from observers.hosts import resume_command

    events = list(latest_calls(connection, session))
    resume = resume_command(host, session, folder_of(connection, session))
    return Details(resume, _context_percent(events), _plan_percent(events))


def _context_percent(newest_first: Sequence[Event]) -> float | None:
    """After a compaction it is unknown until the next request. A sub-agent has its own context."""
    for event in newest_first:
        if event.agent_id is not None:
            continue
        if isinstance(event, AfterCompaction) and event.status in ("ok", "unknown"):
            return None
        if isinstance(event, AfterModelCall) and event.input_tokens and not event.inferred:
            used, window = event.input_tokens, event.context_window
            # A request that is larger than the window shows that the window is wrong.
            return round(100 * used / window, 1) if window and used <= window else None
    return None


def _plan_percent(newest_first: Iterable[Event]) -> float | None:
    figures = (event.plan_percent for event in newest_first if isinstance(event, AfterModelCall))
    return next((figure for figure in figures if figure is not None), None)
