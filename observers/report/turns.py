"""What was asked in each turn, what it cost, and where its time went."""

from collections import defaultdict
from datetime import datetime
from operator import add, attrgetter
from typing import Any

import msgspec

from observers.events import AfterConversationTurn, BeforeConversationTurn
from observers.report.formats import add_candidate, brief, iso, keep_top
from observers.spans import Span

LATEST, SLOWEST, PROMPT_CHARS = 200, 10, 300
#: The parts of a turn's time. Where several overlap, the time counts for the first in this list.
PARTS = ("waiting_ms", "tool_or_waiting_ms", "tool_ms", "model_ms", "rest_ms")
_WAITING, _UNCLEAR, _TOOL, _MODEL, _REST = range(len(PARTS))

#: A start and an end in milliseconds, and an index into `PARTS`.
_Interval = tuple[float, float, int]


class TurnFigures(msgspec.Struct, eq=False, gc=False):
    """The figures of a prompt: of its turn, and of those that the agent then gave itself.

    A sub-agent may still add to its cost and errors after the turn has ended.
    """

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


class Causes:
    """Finds the user's turn that caused one of the agent's own. The two have the same prompt."""

    def __init__(self) -> None:
        #: By session: its latest turn, and the earlier ones that left work in the background.
        self._latest: dict[str | None, TurnFigures] = {}
        self._earlier: defaultdict[str | None, list[TurnFigures]] = defaultdict(list)

    def add(self, turn: TurnFigures, end: AfterConversationTurn | None) -> None:
        self._latest[turn.session_id] = turn
        if end and end.background_tasks and turn not in self._earlier[turn.session_id]:
            self._earlier[turn.session_id].append(turn)

    def of(self, start: BeforeConversationTurn) -> TurnFigures | None:
        if start.origin == "user" or not start.prompt:
            return None
        earlier = self._earlier.get(start.session_id, ())
        turns = filter(None, (self._latest.get(start.session_id), *reversed(earlier)))
        return next((turn for turn in turns if (turn.prompt or "").startswith(start.prompt)), None)

    def is_latest(self, turn: TurnFigures) -> bool:
        return self._latest.get(turn.session_id) is turn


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
        # The prompt of its end also has what the user typed meanwhile.
        turn.prompt, turn.duration_ms = last.prompt or first.prompt, took
        turn.last_ms = end = _ms(last.timestamp)
        if span.end and span.end.partial:
            turn.partial = True
        if took is not None:
            if span.waits:
                turn.intervals += _waits(span)
            turn.parts = _divide(turn.intervals, end - took, end)
            self._rank(turn)
        turn.intervals.clear()
        add_candidate(self.latest, turn, self.listed, _by_last_event)
        return turn

    def extend(self, span: Span, status: str, took: float | None, *, unbroken: bool) -> list[float]:
        """Count one of the agent's own turns with its cause, and return the time that it adds.

        If no other prompt came between the two, the work is `unbroken`, and that time counts too.
        """
        turn, end = span.figures, _ms(span.last.timestamp)
        turn.status, turn.partial = status, turn.partial or bool(span.end and span.end.partial)
        if span.end and span.end.prompt and not turn.prompt.startswith(span.end.prompt):
            turn.prompt += span.end.prompt.removeprefix(span.first.prompt)
        parts = [0.0] * len(PARTS)
        if took is not None and turn.parts:
            start = min(turn.last_ms, end) if unbroken else end - took
            parts = _divide(turn.intervals + _waits(span), start, end)
            turn.parts = [*map(add, turn.parts, parts)]
            turn.duration_ms = round(turn.duration_ms + end - start, 3)
            self._rank(turn)
        turn.last_ms = end
        turn.intervals.clear()
        return parts

    def _rank(self, turn: TurnFigures) -> None:
        if len(self.slowest) < SLOWEST or _by_duration(turn) > _by_duration(self.slowest[0]):
            others = [each for each in self.slowest if each is not turn]
            self.slowest = keep_top([turn, *others], SLOWEST, _by_duration)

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
