"""What was asked for, and what was allowed or denied."""

from collections import Counter
from operator import itemgetter
from typing import Any

from msgspec import Struct

from observers import events
from observers.events.meaning import target_of
from observers.report.formats import add_candidate, iso, keep_top

_COUNTS = ("requested", "allowed", "denied", "unknown")
_by_time = itemgetter("timestamp")


def verdict_of(decision: str | None) -> str:
    """Return `allowed`, `denied` or `unknown`, whatever word the host used."""
    word = (decision or "").lower()
    if word.startswith(("allow", "approve", "accept", "grant")):
        return "allowed"
    return "denied" if word.startswith(("deny", "denied", "reject", "block")) else "unknown"


class Permissions(Struct):
    #: How many of the latest decisions are listed.
    listed: int = 100
    tools: dict[str | None, dict[str, int]] = {}
    latest: list[dict[str, Any]] = []
    trust: dict[str | None, dict[str, Any]] = {}

    def add_request(self, event: events.PermissionRequested) -> None:
        if event.asks == "permission":
            self._count(event.tool_name, "requested")

    def add_decision(self, event: events.PermissionResolved) -> None:
        if event.asks != "permission":
            return
        verdict = verdict_of(event.decision)
        self._count(event.tool_name, verdict)
        row = {
            "tool": event.tool_name,
            "target": target_of(event.arguments, event.command, event.paths),
            "decision": verdict,
            "reason": event.reason,
            "timestamp": iso(event.timestamp),
            "session_id": event.session_id,
        }
        add_candidate(self.latest, row, self.listed, _by_time)

    def add_trust(self, event: events.TrustVerification) -> None:
        about = {"name": event.name, "path": event.path, "decision": event.decision}
        self._keep_latest_trust({**about, "timestamp": iso(event.timestamp)})

    def merge(self, other: "Permissions") -> None:
        for name, counts in other.tools.items():
            for key, number in counts.items():
                self._count(name, key, number)
        self.latest = keep_top(self.latest + other.latest, self.listed, _by_time)
        for row in other.trust.values():
            self._keep_latest_trust(row)

    def to_dict(self) -> dict[str, Any]:
        counted = {name: Counter(counts) for name, counts in self.tools.items()}
        ranked = sorted(counted.items(), key=lambda row: (-row[1].total(), row[0] or ""))
        return {
            **{key: sum(counts[key] for counts in counted.values()) for key in _COUNTS},
            "tools": [{"name": name, **{key: n[key] for key in _COUNTS}} for name, n in ranked],
            "decisions": keep_top(self.latest, self.listed, _by_time),
            "trust": list(self.trust.values()),
        }

    def _count(self, tool: str | None, key: str, number: int = 1) -> None:
        counts = self.tools.setdefault(tool, {})
        counts[key] = counts.get(key, 0) + number

    def _keep_latest_trust(self, row: dict[str, Any]) -> None:
        self.trust[row["path"]] = max(row, self.trust.get(row["path"], row), key=_by_time)
