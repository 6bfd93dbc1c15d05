"""What was asked for, and what was allowed or denied."""

from collections import Counter
from operator import itemgetter
from typing import Any

from msgspec import Struct

from observers import events
from observers.events.meaning import command_of
from observers.journal.content import WITHHELD
from observers.report.command_groups import command_group
from observers.report.formats import add_candidate, iso, keep_top
from observers.spans.targets import target_in_words

_COUNTS = ("requested", "allowed", "denied", "unknown")
_LINE_CHARS = 1000
_by_time = itemgetter("timestamp")
_Event = events.PermissionRequested | events.PermissionResolved


def verdict_of(decision: str | None) -> str:
    """Return `allowed`, `denied` or `unknown`, whatever word the host used."""
    word = (decision or "").lower()
    if word.startswith(("allow", "approve", "accept", "grant")):
        return "allowed"
    return "denied" if word.startswith(("deny", "denied", "reject", "block")) else "unknown"


def group_of(event: _Event) -> tuple[str | None, str | None]:
    """Return a request's command and no tool, as agents' shells differ; or else its tool alone."""
    line = _command_line(event)
    return (command_group(line), None) if line else (None, event.tool_name)


class _Group(Struct):
    """The requests for one command, or for one tool that runs none."""

    #: The whole command line, if all of them have the same one.
    line: str | None
    tools: set[str | None]
    counts: dict[str, int]

    def merge(self, other: "_Group") -> None:
        self.line = self.line if self.line == other.line else None
        self.tools |= other.tools
        self.counts = Counter(self.counts) + Counter(other.counts)


class Permissions(Struct):
    #: How many of the latest decisions are listed.
    listed: int = 100
    tools: dict[str | None, dict[str, int]] = {}
    #: By `group_of`.
    groups: dict[tuple[str | None, str | None], _Group] = {}
    latest: list[dict[str, Any]] = []
    trust: dict[str | None, dict[str, Any]] = {}

    def add_request(self, event: events.PermissionRequested) -> None:
        if event.asks == "permission":
            self._add(event, "requested")

    def add_decision(self, event: events.PermissionResolved) -> None:
        if event.asks != "permission":
            return
        verdict = verdict_of(event.decision)
        self._add(event, verdict)
        row = {
            "tool": event.tool_name,
            "target": target_in_words(event.arguments, event.command, event.paths),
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
        for name_and_tool, group in other.groups.items():
            self._add_group(name_and_tool, group)
        self.latest = keep_top(self.latest + other.latest, self.listed, _by_time)
        for row in other.trust.values():
            self._keep_latest_trust(row)

    def to_dict(self) -> dict[str, Any]:
        counted = {name: Counter(counts) for name, counts in self.tools.items()}
        ranked = sorted(counted.items(), key=lambda row: (-row[1].total(), row[0] or ""))
        return {
            **{key: sum(counts[key] for counts in counted.values()) for key in _COUNTS},
            "tools": [{"name": name, **{key: n[key] for key in _COUNTS}} for name, n in ranked],
            "commands": self._command_rows(),
            "decisions": keep_top(self.latest, self.listed, _by_time),
            "trust": list(self.trust.values()),
        }

    def _command_rows(self) -> list[dict[str, Any]]:
        """Return a row for each group, the most requested first."""
        rows: list[dict[str, Any]] = [
            {
                "command": command,
                "line": group.line,
                "tools": sorted(filter(None, group.tools)),
                **{key: group.counts.get(key, 0) for key in _COUNTS},
            }
            for (command, _), group in self.groups.items()
        ]
        rows.sort(key=lambda row: (row["command"] or "", row["tools"]))
        return sorted(rows, key=itemgetter(*_COUNTS), reverse=True)

    def _add(self, event: _Event, key: str) -> None:
        self._count(event.tool_name, key)
        line = _command_line(event)
        group = _Group(line and line[:_LINE_CHARS], {event.tool_name}, {key: 1})
        self._add_group(group_of(event), group)

    def _add_group(self, key: tuple[str | None, str | None], group: _Group) -> None:
        if self.groups.setdefault(key, group) is not group:
            self.groups[key].merge(group)

    def _count(self, tool: str | None, key: str, number: int = 1) -> None:
        counts = self.tools.setdefault(tool, {})
        counts[key] = counts.get(key, 0) + number

    def _keep_latest_trust(self, row: dict[str, Any]) -> None:
        self.trust[row["path"]] = max(row, self.trust.get(row["path"], row), key=_by_time)


def _command_line(event: _Event) -> str | None:
    """A Python host, or an earlier release, may have given the command only as an argument."""
    line = event.command
    if line is None and not event.paths and "path" not in event.arguments:
        line = command_of("shell", event.arguments)
    if line is None or line == WITHHELD or line.lstrip().startswith("*** Begin Patch"):
        return None
    return line.strip() or None
