"""Quality and commits by session, and the library of patterns that led to high scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from observers import events
from observers.events import Event
from observers.events.meaning import trend_of
from observers.report.rerun import Rerun

MAX_NAMES = 20


@dataclass
class _Pattern:
    """The high-scoring checkpoints, of any session, that the same set of tools led to."""

    tools: list[str]
    scores: list[float] = field(default_factory=list)
    sessions: set[str | None] = field(default_factory=set)
    files: Counter[str] = field(default_factory=Counter)
    skills: Counter[str] = field(default_factory=Counter)

    def to_dict(self) -> dict[str, Any]:
        return {
            "tools": self.tools,
            "files": [name for name, _ in self.files.most_common(MAX_NAMES)],
            "skills": [name for name, _ in self.skills.most_common(MAX_NAMES)],
            "checkpoints": len(self.scores),
            "sessions": len(self.sessions),
            "mean_score": round(sum(self.scores) / len(self.scores), 1),
            "best_score": max(self.scores),
        }


class Checkpoints:
    def __init__(self) -> None:
        self.rerun = Rerun("checkpoints", self._add_found)
        self._made: defaultdict[str | None, list[float | None]] = defaultdict(list)
        self._failed = 0
        self._library: dict[frozenset[str], _Pattern] = {}
        #: The events that were commits, by session.
        self.commits: defaultdict[str | None, set[str | None]] = defaultdict(set)

    def add(self, checkpoint: events.AfterCheckpoint) -> None:
        if checkpoint.status == "ok":
            self._made[checkpoint.session_id].append(checkpoint.quality_score)
        else:
            self._failed += 1

    def to_dict(self, lengths: Mapping[str | None, float]) -> dict[str, Any]:
        """`lengths` holds every session's, in milliseconds."""
        ranked = sorted(self._library.values(), key=lambda p: (-len(p.scores), -sum(p.scores)))
        return {
            "count": sum(map(len, self._made.values())),
            "failed": self._failed,
            "sessions": [
                self._row(session, length)
                for session, length in lengths.items()
                if session in self._made or session in self.commits
            ],
            "patterns": [pattern.to_dict() for pattern in ranked],
        }

    def _row(self, session: str | None, length: float) -> dict[str, Any]:
        made, commits = self._made.get(session, []), len(self.commits.get(session, ()))
        scores = [score for score in made if score is not None]
        return {
            "session_id": session,
            "checkpoints": len(made),
            "scores": scores,
            "trend": trend_of(scores[0], scores[-1]) if scores[1:] else None,
            "commits": commits,
            # In less than a minute, as in a replay, a rate by the hour means nothing.
            "commits_per_hour": round(commits * 3.6e6 / length, 2) if length >= 60_000 else None,
            "duration_ms": length,
        }

    def _add_found(self, kind: str, data: dict[str, Any], event: Event) -> None:
        if kind == "pattern":
            pattern = self._library.setdefault(frozenset(data["tools"]), _Pattern(data["tools"]))
            pattern.scores.append(data["quality_score"])
            pattern.sessions.add(event.session_id)
            pattern.files.update(data["files"])
            pattern.skills.update(data["skills"])
