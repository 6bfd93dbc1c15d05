"""What was asked in each turn, what it cost, and where its time went."""

from datetime import datetime
from operator import attrgetter
from typing import Any

import msgspec

from observers.report.formats import add_candidate, brief, iso, keep_top
from observers.spans import Span

LATEST, SLOWEST, PROMPT_CHARS = 200, 10, 300
#: The parts of a turn's time. Where several overlap, the time counts for the first in this list.
PARTS = ("waiting_ms", "tool_or_waiting_ms", "tool_ms", "model_ms", "rest_ms")
_WAITING, _UNCLEAR, _TOOL, _MODEL, _REST = range(len(PARTS))

#: A start and an end in milliseconds, and an index into `PARTS`.
_Interval = tuple[float, float, int]


class TurnFigures(msgspec.Struct, eq=False, gc=False):
    """A turn's figures. A sub-agent may still add to its cost and errors after it has ended."""

    session_id: str | None = None
    began: datetime = datetime.min
    #: The time of its last event, in milliseconds.
    last_ms: float = 0.0
    prompt: str | None = None
    status: str = "unfinished"
    duration_ms: float | None = None
    tool_errors: int = 0
    known_cost_usd: float | None = None
    #: Whether `known_cost_usd` leaves something out.
    partial: bool = False
    #: The intervals of its calls, until it ends. From then on `parts` has their sums.
    intervals: list[_Interval] = []
    parts: list[float] | None = None

    def shorten(self) -> None:
        """Drop what no report shows, once nothing more can happen in it."""
        self.prompt = self.prompt and brief(self.prompt, PROMPT_CHARS)
        self.intervals.clear()

    def to_dict(self) -> dict[str, Any]:
        return {
            "session_id": self.session_id,
            "timestamp": iso(self.began),
            "prompt": brief(self.prompt, PROMPT_CHARS) or None,
            "status": self.status,
            "duration_ms": self.duration_ms,
            "tool_errors": self.tool_errors,
            **cost_of([self]),
            "time": self.parts and time_of(self.parts),
        }


class Turns(msgspec.Struct):
    #: How many of the latest are listed.
    listed: int = LATEST
    latest: list[TurnFigures] = []
    #: The slowest turns, in ascending order of duration.
    slowest: list[TurnFigures] = []

    def add_call(self, span: Span, status: str, took: float | None, cost: float | None) -> None:
        """Add a span that is not a turn to the turn that it happened in."""
        turn = turn_of(span.parent)
        if turn is None:
            return
        last, kind = span.last, span.kind
        if cost is not None:
            turn.known_cost_usd = (turn.known_cost_usd or 0.0) + cost
        elif kind == "model" and span.end and (last.input_tokens or last.output_tokens):
            turn.partial = True
        elif kind == "tool" and status == "error":
            turn.tool_errors += 1
        if kind == "model" and span.end and last.partial:
            turn.partial = True
        if span.waits:
            turn.intervals += _waits(span)
        # A call that only holds a sub-agent would hide what the sub-agent did with the time.
        if took and (kind == "model" or (kind == "tool" and last.tool_kind != "agent")):
            end = _ms(last.timestamp)
            turn.intervals.append((end - took, end, _TOOL if kind == "tool" else _MODEL))

    def add_turn(self, span: Span, status: str, took: float | None) -> TurnFigures:
        turn = turn_of(span)
        assert turn is not None
        first, last = span.first, span.last
        turn.session_id, turn.began, turn.status = first.session_id, first.timestamp, status
        turn.prompt, turn.duration_ms = first.prompt or last.prompt, took
        turn.last_ms = end = _ms(last.timestamp)
        if span.end and span.end.partial:
            turn.partial = True
        if took is not None:
            if span.waits:
                turn.intervals += _waits(span)
            turn.parts = _divide(turn.intervals, end - took, end)
            if len(self.slowest) < SLOWEST or (took, -end) > _by_duration(self.slowest[0]):
                self.slowest = keep_top([turn, *self.slowest], SLOWEST, _by_duration)
        turn.intervals.clear()
        add_candidate(self.latest, turn, self.listed, _by_last_event)
        return turn

    def finish(self) -> None:
        for turn in (*keep_top(self.latest, self.listed, _by_last_event), *self.slowest):
            turn.shorten()

    def merge(self, other: "Turns") -> None:
        self.latest = keep_top(self.latest + other.latest, self.listed, _by_last_event)
        self.slowest = keep_top(other.slowest + self.slowest, SLOWEST, _by_duration)

    def latest_rows(self) -> list[dict[str, Any]]:
        return sorted((turn.to_dict() for turn in self.latest), key=lambda row: row["timestamp"])

    def slowest_rows(self) -> list[dict[str, Any]]:
        return [turn.to_dict() for turn in reversed(self.slowest)]


_by_last_event = attrgetter("last_ms")


def _by_duration(turn: TurnFigures) -> tuple[float, float]:
    """At a tie, the earlier turn counts as the slower."""
    return turn.duration_ms or 0.0, -turn.last_ms


def turn_of(span: Span | None) -> TurnFigures | None:
    """Return the figures of the turn that `span` is, or lies in."""
    while span is not None and span.kind != "turn":
        span = span.parent
    if span is None:
        return None
    if span.figures is None:
        span.figures = TurnFigures()
    turn: TurnFigures = span.figures
    return turn


def cost_of(turns: list[TurnFigures]) -> dict[str, float | None]:
    costs = [turn.known_cost_usd for turn in turns if turn.known_cost_usd is not None]
    known = round(sum(costs), 10) if costs else None
    whole = len(costs) == len(turns) and not any(turn.partial for turn in turns)
    return {"cost_usd": known if whole else None, "known_cost_usd": known}


def time_of(parts: list[float]) -> dict[str, float]:
    return {name: round(ms, 1) for name, ms in zip(PARTS, parts, strict=True)}


def _waits(span: Span) -> list[_Interval]:
    """A wait whose end nobody reported lasted at most until the call was over."""
    intervals = []
    for wait in span.waits:
        asked, took = _ms(wait.asked.timestamp), span.length_of(wait)
        if took is not None:
            intervals.append((asked, asked + took, _WAITING))
        elif span.kind == "tool":
            intervals.append((asked, _ms(span.last.timestamp), _UNCLEAR))
    return intervals


def _divide(intervals: list[_Interval], start: float, end: float) -> list[float]:
    """Return how much of the time from `start` to `end` goes to each of `PARTS`."""
    intervals.sort()
    parts, given = [0.0] * len(PARTS), 0.0
    for part in sorted({part for _, _, part in intervals}):
        covered, reached = 0.0, start
        for since, until, own in intervals:
            if own <= part and until > reached and since < end:
                begins, reached = max(since, reached), min(until, end)
                covered += reached - begins
        parts[part], given = covered - given, covered
    parts[_REST] = max(end - start - given, 0.0)
    return parts


def _ms(moment: datetime) -> float:
    return moment.timestamp() * 1000
