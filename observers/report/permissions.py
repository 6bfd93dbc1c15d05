"""What was asked for, and what was allowed or denied."""

from collections import Counter, defaultdict, deque
from typing import Any

from observers import events
from observers.events.meaning import target_of
from observers.report.formats import iso

LATEST = 100
_COUNTS = ("requested", "allowed", "denied", "unknown")


def verdict_of(decision: str | None) -> str:
    """Return `allowed`, `denied` or `unknown`, for a decision in any host's words."""
    word = (decision or "").lower()
    if word.startswith(("allow", "approve", "accept", "grant")):
        return "allowed"
    return "denied" if word.startswith(("deny", "denied", "reject", "block")) else "unknown"


class Permissions:
    def __init__(self, latest: int | None = None) -> None:
        self._tools: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._latest: deque[events.PermissionResolved] = deque(maxlen=latest or LATEST)
        self._trust: dict[str | None, events.TrustVerification] = {}

    def add_request(self, event: events.PermissionRequested) -> None:
        self._tools[event.tool_name]["requested"] += 1

    def add_decision(self, event: events.PermissionResolved) -> None:
        self._tools[event.tool_name][verdict_of(event.decision)] += 1
        self._latest.append(event)

    def add_trust(self, event: events.TrustVerification) -> None:
        self._trust[event.path] = event

    def to_dict(self) -> dict[str, Any]:
        ranked = sorted(self._tools.items(), key=lambda row: (-row[1].total(), row[0] or ""))
        tools = [{"name": name, **{key: n[key] for key in _COUNTS}} for name, n in ranked]
        decisions = [
            {
                "tool": event.tool_name,
                "target": target_of(event.arguments),
                "decision": verdict_of(event.decision),
                "reason": event.reason,
                "timestamp": iso(event.timestamp),
                "session_id": event.session_id,
            }
            for event in self._latest
        ]
        trust = [
            {"name": t.name, "path": t.path, "decision": t.decision, "timestamp": iso(t.timestamp)}
            for t in self._trust.values()
        ]
        totals = {key: sum(counts[key] for counts in self._tools.values()) for key in _COUNTS}
        return {**totals, "tools": tools, "decisions": decisions, "trust": trust}
