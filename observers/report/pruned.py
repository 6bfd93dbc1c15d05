"""Putting back into a report the usage and the counts of what the journal has pruned."""

from collections import defaultdict
from pathlib import Path

from observers.events import AfterModelCall
from observers.journal import lasting
from observers.journal.reader import Query
from observers.report.sessions import SessionTotals
from observers.report.usage import Usage
from observers.spans import SessionSpan


def add_pruned(
    journal: Path,
    query: Query,
    spans: dict[str | None, SessionSpan],
    totals: defaultdict[str | None, SessionTotals],
    usage: Usage,
) -> int:
    """Add to what the remaining entries gave, and return how many events were pruned."""
    pruned = 0
    for event in lasting.pruned_usage(journal, query):
        if isinstance(event, AfterModelCall):
            usage.add_call(event)
            totals[event.session_id].counts["model_calls"] += 1
        else:
            usage.add_turn(event)
        pruned += event.session_id is None  # No summary counts it.
        moment = SessionSpan(event.timestamp, event.timestamp, event.host, event.project)
        _widen(spans, event.session_id, moment)
    for summary in lasting.pruned_sessions(journal, query):
        name = summary.session_id
        _widen(spans, name, SessionSpan(summary.first, summary.last, summary.host, summary.project))
        pruned += summary.events
        totals[name].pruned = summary
        for count, number in summary.counts.items():
            totals[name].counts[count] += number
    if pruned:
        for key in sorted(spans, key=lambda key: spans[key].first):
            spans[key] = spans.pop(key)
    return pruned


def _widen(spans: dict[str | None, SessionSpan], name: str | None, part: SessionSpan) -> None:
    span = spans.setdefault(name, part)
    span.first, span.last = min(span.first, part.first), max(span.last, part.last)
