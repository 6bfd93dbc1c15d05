"""Time by tool, and the slowest calls."""

import math
import statistics
from collections import Counter
from typing import Any

from msgspec import Struct

from observers.report.formats import iso, keep_top
from observers.spans import Span
from observers.spans.targets import target_in_words

SLOWEST = 10

#: A call's duration, its end time negated so that the earlier wins a tie, and its row.
_Slow = tuple[float, float, dict[str, Any]]


class _ToolTotals(Struct):
    statuses: dict[str, int] = {}
    durations: list[float] = []


class Tools(Struct):
    by_name: dict[str, _ToolTotals] = {}
    #: The slowest calls, in ascending order of duration.
    slow: list[_Slow] = []

    def add(self, span: Span, status: str, took: float | None) -> None:
        last = span.last
        tool = self.by_name.get(last.tool_name)
        if tool is None:
            tool = self.by_name[last.tool_name] = _ToolTotals()
        tool.statuses[status] = tool.statuses.get(status, 0) + 1
        # A denied call never ran, and its near-zero time would pull the median down.
        if took is not None and status != "denied":
            tool.durations.append(took)
            if len(self.slow) < SLOWEST or took >= self.slow[0][0]:
                rank = took, -last.timestamp.timestamp()
                if len(self.slow) < SLOWEST or rank > _rank(self.slow[0]):
                    self._keep([(*rank, _call(span, took))])

    def merge(self, other: "Tools") -> None:
        for name, theirs in other.by_name.items():
            tool = self.by_name.setdefault(name, _ToolTotals())
            tool.statuses = Counter(tool.statuses) + Counter(theirs.statuses)
            tool.durations += theirs.durations
        self._keep(other.slow)

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each tool, the one that took the most time first."""
        rows = (_row(name, tool) for name, tool in self.by_name.items())
        return sorted(rows, key=lambda row: (-row["total_ms"], -row["calls"], row["name"]))

    def slowest(self) -> list[dict[str, Any]]:
        return [row for _, _, row in reversed(self.slow)]

    def _keep(self, more: list[_Slow]) -> None:
        self.slow = keep_top(more + self.slow, SLOWEST, _rank)


def _rank(slow: _Slow) -> tuple[float, float]:
    return slow[:2]


def _call(span: Span, took: float) -> dict[str, Any]:
    call = span.last if span.last.arguments else span.start or span.last
    return {
        "name": span.last.tool_name,
        "duration_ms": round(took, 3),
        "status": span.status,
        "target": target_in_words(call.arguments, call.command, call.paths),
        "timestamp": iso(span.last.timestamp),
        "session_id": span.last.session_id,
        "event_id": span.last.event_id,
    }


def _row(name: str, tool: _ToolTotals) -> dict[str, Any]:
    statuses, times = Counter(tool.statuses), sorted(tool.durations)
    return {
        "name": name,
        "calls": statuses.total() - statuses["unfinished"],
        "errors": statuses["error"],
        **{status: statuses[status] for status in ("denied", "interrupted", "unfinished")},
        "timed": len(times),
        "total_ms": round(math.fsum(times), 3),
        "median_ms": round(statistics.median(times), 3) if times else None,
        # By nearest rank, so that it is a time which some call really took.
        "p95_ms": round(times[math.ceil(len(times) * 95 / 100) - 1], 3) if times else None,
    }
