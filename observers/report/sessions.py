"""When each session ran, and how much happened in it."""

from dataclasses import dataclass, field
from datetime import datetime
from operator import add
from typing import Any

from observers import events
from observers.events import Event
from observers.journal.lasting import Summary
from observers.report.formats import brief, iso
from observers.report.turns import PARTS, PROMPT_CHARS, Turn, prompt_of, time_of
from observers.spans import SessionSpan, Span

_SPANS = {
    "turn": "turns",
    "model": "model_calls",
    "tool": "tool_calls",
    "agent": "sub_agents",
    "compaction": "compactions",
}
#: The events that are counted as they are.
COUNTED: dict[type[Event], str] = {
    events.AgentError: "agent_errors",
    events.AppCrash: "crashes",
    events.ModelSwitch: "model_switches",
    events.SessionRestore: "restores",
    events.SessionRollback: "rollbacks",
}
_COUNTS = (*_SPANS.values(), "tool_errors", "untimed_waits", *COUNTED.values())
_TIMES = {kind: f"{kind}_ms" for kind in _SPANS} | {"agent": "sub_agent_ms"}


@dataclass(slots=True)
class SessionTotals:
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    times: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_SPANS, 0.0))
    waiting_ms: float = 0.0
    #: When each answer of this turn was inferred, and the wait that it gave.
    deduced: list[tuple[datetime, float]] = field(default_factory=list)
    parts: list[float] = field(default_factory=lambda: [0.0] * len(PARTS))
    #: Its earliest turn that has a prompt.
    opening: Turn | None = None
    #: What the journal has pruned of it.
    pruned: Summary | None = None

    def add(self, span: Span) -> None:
        status = span.status
        # A turn that is still going is worth a mention. A call is counted when it has an outcome.
        if status != "unfinished" or span.kind == "turn":
            self.counts[_SPANS[span.kind]] += 1
            self.times[span.kind] += span.duration_ms or 0.0
        if status == "error" and span.kind == "tool":
            self.counts["tool_errors"] += 1
        for wait in span.waits:
            waited = span.length_of(wait)
            self.waiting_ms += waited or 0.0
            self.counts["untimed_waits"] += waited is None
            if waited and wait.answered and wait.answered.inferred:
                self.deduced.append((wait.answered.timestamp, waited))

    def add_turn(self, turn: Turn, end: Event | None) -> None:
        for noticed, waited in self.deduced:
            # The agent told of neither: we learnt of them from whatever came next, however late.
            if end and end.inferred and end.timestamp == noticed:
                self.waiting_ms -= waited
                self.counts["untimed_waits"] += 1
        self.deduced.clear()
        if turn.parts:
            self.parts = [*map(add, self.parts, turn.parts)]
        if turn.prompt and (self.opening is None or turn.began < self.opening.began):
            self.opening = turn

    def to_dict(self, session: SessionSpan) -> dict[str, Any]:
        branch, prompt = (self.pruned.branch, self.pruned.prompt) if self.pruned else (None, None)
        return {
            "host": session.host,
            "project": session.project,
            "branch": getattr(session.start, "branch", branch),
            "prompt": brief(prompt, PROMPT_CHARS) or prompt_of(self.opening),
            "first": iso(session.first),
            "last": iso(session.last),
            "duration_ms": session.duration_ms,
            **totals_of([self]),
        }


def totals_of(sessions: list[SessionTotals]) -> dict[str, Any]:
    counts = {name: sum(session.counts[name] for session in sessions) for name in _COUNTS}
    times = {key: round(sum(s.times[kind] for s in sessions), 3) for kind, key in _TIMES.items()}
    waited = round(sum(session.waiting_ms for session in sessions), 3)
    parts = [sum(session.parts[part] for session in sessions) for part in range(len(PARTS))]
    unknown = counts["untimed_waits"] and not waited
    return counts | times | {"waiting_ms": None if unknown else waited, "time": time_of(parts)}
