"""When each session ran, how much happened in it, and its tokens and cost by model."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from operator import add
from typing import Any

import msgspec
from msgspec import Struct, field

from observers import events
from observers.events import Event
from observers.prices import Prices, Spending, Tokens
from observers.report.formats import brief, iso
from observers.report.turns import PARTS, PROMPT_CHARS, TurnFigures, time_of
from observers.spans import SessionSpan, Span

#: The model name for tokens that a turn reported, and no model call did.
UNKNOWN_MODEL = "unknown"


class SessionUsage(msgspec.Struct):
    """One session's usage. Requests are priced one by one, as a long one may cost extra."""

    models: dict[str, Spending] = {}
    turns: Spending = msgspec.field(default_factory=Spending)

    def add_call(self, call: events.AfterModelCall, prices: Prices) -> float | None:
        """Count a model call, and return its cost if that is known."""
        spending = self.models.get(call.model)
        if spending is None:
            spending = self.models[call.model] = Spending()
        return spending.add_call(call, prices)

    def add_turn(self, turn: events.AfterConversationTurn) -> None:
        self.turns.add_turn(turn)

    def per_model(self) -> list[tuple[str, Spending]]:
        """Return what each model used. A turn's tokens count only where no call had any."""
        found, turns = list(self.models.items()), self.turns
        if turns.counted and not any(used.counted for _, used in found):
            unknown = Spending()
            found.append((UNKNOWN_MODEL, unknown))
            unknown.add(Tokens(turns.input_tokens, turns.output_tokens), None, 0)
        return found


def total_of(sessions: Iterable[SessionUsage]) -> Spending:
    total = Spending()
    for usage in sessions:
        total.partial |= usage.turns.partial
        for _, used in usage.per_model():
            total.merge(used)
    return total


def by_model(sessions: Iterable[SessionUsage]) -> list[dict[str, Any]]:
    """Return a row for each model, the most expensive first."""
    models: defaultdict[str, Spending] = defaultdict(Spending)
    for usage in sessions:
        for model, used in usage.per_model():
            models[model].merge(used)
    ranked = sorted(models.items(), key=lambda row: (-row[1].known_cost_usd, row[0]))
    return [{"model": model, "calls": used.calls, **used.to_dict()} for model, used in ranked]


_SPANS = {
    "turn": "turns",
    "model": "model_calls",
    "tool": "tool_calls",
    "agent": "sub_agents",
    "compaction": "compactions",
}
#: The events that are only counted, and the name of each count.
COUNTED: dict[type[Event], str] = {
    events.AgentError: "agent_errors",
    events.AppCrash: "crashes",
    events.ModelSwitch: "model_switches",
    events.SessionRestore: "restores",
    events.SessionRollback: "rollbacks",
}
_COUNTS = (*_SPANS.values(), "tool_errors", "untimed_waits", *COUNTED.values())
_TIMES = {kind: f"{kind}_ms" for kind in _SPANS} | {"agent": "sub_agent_ms"}
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class SessionTotals(Struct, gc=False):
    first: datetime = _LATEST
    last: datetime = _EARLIEST
    host: str | None = None
    project: str | None = None
    branch: str | None = None
    #: The start of its earliest prompt, and when that was given.
    prompt: str | None = None
    prompted: datetime = _LATEST
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    times: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_SPANS, 0.0))
    waiting_ms: float = 0.0
    #: For each inferred answer to a permission request in this turn: its time and the wait.
    inferred_waits: list[tuple[datetime, float]] = []
    parts: list[float] = field(default_factory=lambda: [0.0] * len(PARTS))
    usage: SessionUsage = field(default_factory=SessionUsage)
    #: Whether it has a span, or anything else that is counted.
    worked: bool = False

    @property
    def duration_ms(self) -> float:
        return SessionSpan(self.first, self.last, self.host, self.project).duration_ms

    def with_span(self, session: SessionSpan) -> "SessionTotals":
        """Add the span's times, host, project and branch, and return these totals."""
        self.extend_to(session.first, session.last, session.host, session.project)
        self.branch = getattr(session.start, "branch", None)
        return self

    def extend_to(
        self, first: datetime, last: datetime, host: str | None, project: str | None
    ) -> None:
        if self.last < self.first:
            self.host, self.project = host, project
        self.first, self.last = min(self.first, first), max(self.last, last)

    def count(self, name: str, number: int = 1) -> None:
        self.counts[name] += number
        self.worked = True

    def add(self, span: Span, status: str, took: float | None) -> None:
        self.worked, kind = True, span.kind
        # An unfinished turn is counted, but a call only once it has an outcome.
        if kind == "turn":
            self.counts["turns"] += span.first.origin == "user"
        elif status != "unfinished":
            self.counts[_SPANS[kind]] += 1
            self.times[kind] += took or 0.0
        if status == "error" and kind == "tool":
            self.counts["tool_errors"] += 1
        for wait in span.waits:
            waited = span.length_of(wait)
            self.waiting_ms += waited or 0.0
            self.counts["untimed_waits"] += waited is None
            if waited and wait.answered and wait.answered.inferred:
                self.inferred_waits.append((wait.answered.timestamp, waited))

    def add_turn(self, turn: TurnFigures, parts: list[float] | None, end: Event | None) -> None:
        """Add a turn that has ended, with the time that it adds to its figures."""
        for noticed, waited in self.inferred_waits:
            # The answer and the turn's end were both inferred from a later event, which may
            # have come much later. So the length of the wait is unknown.
            if end and end.inferred and end.timestamp == noticed:
                self.waiting_ms -= waited
                self.counts["untimed_waits"] += 1
        self.inferred_waits.clear()
        if parts:
            self.parts = [*map(add, self.parts, parts)]
            self.times["turn"] += sum(parts)
        if turn.prompt and turn.began < self.prompted:
            self.prompt, self.prompted = brief(turn.prompt, PROMPT_CHARS) or None, turn.began

    def to_dict(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "project": self.project,
            "branch": self.branch,
            "prompt": self.prompt,
            "first": iso(self.first),
            "last": iso(self.last),
            "duration_ms": self.duration_ms,
            **_to_dict(self.counts, self.times, self.waiting_ms, self.parts),
            **total_of([self.usage]).to_dict(),
        }


def totals_of(sessions: list[SessionTotals]) -> dict[str, Any]:
    counts = {name: sum(session.counts[name] for session in sessions) for name in _COUNTS}
    times = {kind: sum(session.times[kind] for session in sessions) for kind in _SPANS}
    parts = [sum(session.parts[part] for session in sessions) for part in range(len(PARTS))]
    return _to_dict(counts, times, sum(session.waiting_ms for session in sessions), parts)


def _to_dict(
    counts: dict[str, int], times: dict[str, float], waited: float, parts: list[float]
) -> dict[str, Any]:
    waited = round(waited, 3)
    return {
        **counts,
        **{key: round(times[kind], 3) for kind, key in _TIMES.items()},
        "waiting_ms": None if counts["untimed_waits"] and not waited else waited,
        "time": time_of(parts),
    }
