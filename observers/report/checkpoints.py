"""Quality and commits by session, and the library of patterns that led to high scores."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from observers import events
from observers.events import Event
from observers.events.meaning import trend_of
from observers.journal.entries import Record

MAX_NAMES = 20


class _WorkSinceCheckpoint(Struct):
    """What led to one high-scoring checkpoint."""

    timestamp: datetime
    session_id: str | None
    quality_score: float
    tools: list[str]
    files: list[str]
    skills: list[str]


class Checkpoints(Struct):
    #: The scores, by session.
    made: dict[str | None, list[float | None]] = {}
    failed: int = 0
    good: list[_WorkSinceCheckpoint] = []
    #: The ids of the events that were commits, by session.
    commits: dict[str | None, set[str | None]] = {}

    def add(self, checkpoint: events.AfterCheckpoint) -> None:
        if checkpoint.status == "ok":
            self.made.setdefault(checkpoint.session_id, []).append(checkpoint.quality_score)
        else:
            self.failed += 1

    def add_commit(self, record: Record) -> None:
        self.commits.setdefault(record.session_id, set()).add(record.event_id)

    def add_found(self, kind: str, data: dict[str, Any], event: Event) -> None:
        if kind == "pattern":
            self.good.append(_WorkSinceCheckpoint(event.timestamp, event.session_id, **data))

    def merge(self, other: "Checkpoints") -> None:
        self.made |= other.made
        self.failed += other.failed
        self.good += other.good
        self.commits |= other.commits

    def to_dict(self, lengths: Mapping[str | None, float]) -> dict[str, Any]:
        """`lengths` has the duration of every session, in milliseconds."""
        library: dict[frozenset[str], list[_WorkSinceCheckpoint]] = {}
        for work in sorted(self.good, key=lambda work: work.timestamp):
            library.setdefault(frozenset(work.tools), []).append(work)
        ranked = sorted(library.values(), key=lambda p: (-len(p), -sum(w.quality_score for w in p)))
        return {
            "count": sum(map(len, self.made.values())),
            "failed": self.failed,
            "sessions": [
                self._row(session, length)
                for session, length in lengths.items()
                if session in self.made or session in self.commits
            ],
            "patterns": [*map(_pattern, ranked)],
        }

    def _row(self, session: str | None, length: float) -> dict[str, Any]:
        made, commits = self.made.get(session, []), len(self.commits.get(session, ()))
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


def _pattern(works: list[_WorkSinceCheckpoint]) -> dict[str, Any]:
    """Sum up the high-scoring checkpoints, of any session, that the same set of tools led to."""
    scores = [work.quality_score for work in works]
    files = Counter(name for work in works for name in work.files)
    skills = Counter(name for work in works for name in work.skills)
    return {
        "tools": works[0].tools,
        "files": [name for name, _ in files.most_common(MAX_NAMES)],
        "skills": [name for name, _ in skills.most_common(MAX_NAMES)],
        "checkpoints": len(scores),
        "sessions": len({work.session_id for work in works}),
        "mean_score": round(sum(scores) / len(scores), 1),
        "best_score": max(scores),
    }
