"""Time by tool, and the slowest calls."""

import heapq
import math
import statistics
from array import array
from collections import Counter, defaultdict
from typing import Any

from observers.events.meaning import target_of
from observers.report.formats import iso
from observers.spans import Span

SLOWEST = 10


class Tools:
    def __init__(self) -> None:
        self._statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._durations: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        #: A heap, with the fastest of the slowest on top. Of two as slow, the earlier stays.
        self._slowest: list[tuple[float, int, Span]] = []
        self._timed = 0

    def add(self, span: Span) -> None:
        name, took = span.last.tool_name, span.duration_ms
        status = span.status
        self._statuses[name][status] += 1
        # A call that was refused never ran, and its instant would pull the median down.
        if took is not None and status != "denied":
            self._durations[name].append(took)
            self._timed += 1
            keep = heapq.heappush if len(self._slowest) < SLOWEST else heapq.heappushpop
            keep(self._slowest, (took, -self._timed, span))

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each tool, the one that took the most time first."""
        rows = map(self._row, self._statuses)
        return sorted(rows, key=lambda row: (-row["total_ms"], -row["calls"], row["name"]))

    def slowest(self) -> list[dict[str, Any]]:
        return [
            {
                "name": span.last.tool_name,
                "duration_ms": round(took, 3),
                "status": span.status,
                "target": target_of(span.last.arguments or (span.start or span.last).arguments),
                "timestamp": iso(span.last.timestamp),
                "session_id": span.last.session_id,
                "event_id": span.last.event_id,
            }
            for took, _, span in sorted(self._slowest, reverse=True)
        ]

    def _row(self, name: str) -> dict[str, Any]:
        statuses, times = self._statuses[name], sorted(self._durations[name])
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
