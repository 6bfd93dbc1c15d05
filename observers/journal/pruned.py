"""Reading what stands for pruned entries: their usage, and a summary of each session."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from observers.journal import summaries, usage
from observers.journal.entries import moment
from observers.journal.reader import Query, select


class Summary(NamedTuple):
    """What pruning has taken of one session."""

    session_id: str
    host: str | None
    project: str | None
    prompt: str | None
    branch: str | None
    first: datetime
    last: datetime
    events: int
    #: `turns`, `tool_calls`, `tool_errors`, `sub_agents` and `compactions`.
    counts: dict[str, int]


def pruned_usage(path: Path, query: Query) -> Iterator[usage.UsageEvent]:
    """Yield the model calls and turns whose entries were pruned, with only their figures."""
    for row in select(path, f"SELECT {usage.COLUMNS} FROM usage WHERE pruned AND {{}}", query):
        yield usage.UsageRow(*row).event()


def pruned_sessions(path: Path, query: Query) -> list[Summary]:
    """Return what was pruned of each session. A query's times are applied to the hour."""
    prompt = """(SELECT prompt FROM summaries AS s
        WHERE s.session = summaries.session AND prompt IS NOT NULL ORDER BY hour LIMIT 1)"""
    branch = """(SELECT branch FROM starts AS s
        WHERE s.session = summaries.session ORDER BY s.time DESC LIMIT 1)"""
    names = [name for name in summaries.COUNTS if name != "events"]
    statement = f"""SELECT session, max(host), max(project), {prompt}, {branch}, min(time),
            max(last), sum(events), {", ".join(f"sum({name})" for name in names)}
        FROM summaries WHERE {{}} GROUP BY session ORDER BY min(time)"""
    found = []
    for row in select(path, statement, query):
        session, host, project, prompt, branch, first, last, events, *numbers = row
        first, last = moment(first), moment(last)
        counts = dict(zip(names, numbers, strict=True))
        found.append(Summary(session, host, project, prompt, branch, first, last, events, counts))
    return found


def count_pruned(path: Path, query: Query) -> int:
    """Return how many events were pruned that a report on `query` still counts."""
    in_sessions = sum(summary.events for summary in pruned_sessions(path, query))
    others = "SELECT count(*) FROM usage WHERE pruned AND session IS NULL AND {}"
    return in_sessions + sum(number for (number,) in select(path, others, query))
