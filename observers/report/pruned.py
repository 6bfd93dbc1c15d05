"""Putting back into a report the usage and the counts of what the journal has pruned."""

from collections import defaultdict
from pathlib import Path

from observers.events import AfterModelCall
from observers.journal.pruned import pruned_sessions, pruned_usage
from observers.journal.reader import Query
from observers.prices import Prices
from observers.report.formats import brief
from observers.report.sessions import SessionTotals
from observers.report.turns import PROMPT_CHARS


def add_pruned(
    journal: Path, query: Query, sessions: dict[str | None, SessionTotals], prices: Prices
) -> int:
    """Add to what the remaining entries gave, and return how many events were pruned."""
    pruned, totals = 0, defaultdict(SessionTotals, sessions)
    for event in pruned_usage(journal, query):
        session = totals[event.session_id]
        session.widen(event.timestamp, event.timestamp, event.host, event.project)
        if isinstance(event, AfterModelCall):
            session.usage.add_call(event, prices)
            session.count("model_calls")
        else:
            session.usage.add_turn(event)
        pruned += event.session_id is None  # No summary counts it.
    for summary in pruned_sessions(journal, query):
        session = totals[summary.session_id]
        session.widen(summary.first, summary.last, summary.host, summary.project)
        session.prompt = brief(summary.prompt, PROMPT_CHARS) or session.prompt
        session.branch = session.branch or summary.branch
        pruned += summary.events
        for name, number in summary.counts.items():
            session.count(name, number)
    sessions |= totals
    return pruned
