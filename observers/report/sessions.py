"""When each session ran, and how much happened in it."""

from dataclasses import dataclass, field
from typing import Any

from observers import events
from observers.events import Event
from observers.report.formats import iso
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
_COUNTS = (*_SPANS.values(), "tool_errors", *COUNTED.values())
_TIMES = {kind: f"{kind}_ms" for kind in _SPANS} | {"agent": "sub_agent_ms"}


@dataclass(slots=True)
class SessionTotals:
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    times: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_SPANS, 0.0))

    def add(self, span: Span) -> None:
        status = span.status
        # A turn that is still going is worth a mention. A call is counted when it has an outcome.
        if status != "unfinished" or span.kind == "turn":
            self.counts[_SPANS[span.kind]] += 1
            self.times[span.kind] += span.duration_ms or 0.0
        if status == "error" and span.kind == "tool":
            self.counts["tool_errors"] += 1

    def to_dict(self, session: SessionSpan) -> dict[str, Any]:
        return {
            "host": session.host,
            "project": session.project,
            "first": iso(session.first),
            "last": iso(session.last),
            "duration_ms": session.duration_ms,
            **totals_of([self]),
        }


def totals_of(sessions: list[SessionTotals]) -> dict[str, Any]:
    counts = {name: sum(session.counts[name] for session in sessions) for name in _COUNTS}
    times = {key: round(sum(s.times[kind] for s in sessions), 3) for kind, key in _TIMES.items()}
    return counts | times
