"""Which skills the agent used, which it never did, and how each observer is doing."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from observers import events
from observers.journal import reader
from observers.journal.reader import labels_in
from observers.manifests.discover import Discovery
from observers.manifests.model import Scope, Skill
from observers.paths import Project, real
from observers.report.formats import iso
from observers.report.turns import Turn, cost_of
from observers.runtime.survey import survey


class SkillUse:
    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._latest: dict[str, events.SkillInvoked] = {}
        self._turns: defaultdict[str, set[Turn]] = defaultdict(set)

    def add(self, event: events.SkillInvoked, turn: Turn | None) -> None:
        if turn is not None:
            self._turns[event.name].add(turn)
        self._uses[event.name] += 1
        self._latest[event.name] = event

    def to_dict(self, here: Project, roots: Iterable[str]) -> dict[str, Any]:
        """Compare use with the skills that the user, and each project of `roots`, has today."""
        used = [self._row(name) for name, _ in self._uses.most_common()]
        # An agent calls a skill by its name or its folder's, perhaps after a plugin's name.
        names = {name.rpartition(":")[2] for name in self._uses} | set(self._uses)
        unused = [
            {"name": s.name, "scope": s.scope, "path": str(s.path), "observes": bool(s.hooks)}
            for s in _installed(here, roots)
            if not names & {s.name, s.manifest.parent.name}
        ]
        return {"used": used, "never_used": unused}

    def _row(self, name: str) -> dict[str, Any]:
        turns = list(self._turns[name])
        times = [turn.duration_ms for turn in turns if turn.duration_ms is not None]
        return {
            "name": name,
            "uses": self._uses[name],
            "last_used": iso(self._latest[name].timestamp),
            "turns": len(turns),
            "tool_errors": sum(turn.tool_errors for turn in turns),
            **cost_of(turns),
            "turn_ms": round(sum(times), 3) if times else None,
            "untimed_turns": len(turns) - len(times),
        }


def _installed(here: Project, roots: Iterable[str]) -> list[Skill]:
    searches: list[tuple[Project, tuple[Scope, ...]]] = [(here, ("system", "user"))]
    searches += [(Project(real(r), here.folders), ("project",)) for r in roots if os.path.isdir(r)]
    found: dict[object, Skill] = {}
    for project, scopes in searches:
        discovery = Discovery(project, every_skill=True)
        discovery.search_scopes(scopes)
        for skill in discovery.skills:
            if skill.kind == "skill" and not skill.bundled:
                found.setdefault(skill.path, skill)
    return list(found.values())


def observers_of(
    here: Project, query: reader.Query, seen: Mapping[str, int], recorded: Mapping[str, int]
) -> list[dict[str, Any]]:
    """Return a row for each observer that is in the entries, or is installed here.

    `seen` and `recorded` count events and records by their skills, as the journal joins them.
    `state` is today's, and is `None` for an observer that is not installed here.
    """
    states = {s.skill.label: s.state for s in reversed(survey(here).statuses)}
    health = reader.health(here.folders.journal_file, query)
    events_of, records_of = _by_label(seen), _by_label(recorded)
    return [
        {
            "name": label.partition(":")[2],
            "scope": label.partition(":")[0],
            "state": states.get(label),
            "events": events_of[label],
            "records": records_of[label],
            **msgspec.structs.asdict(health.get(label, reader.Health())),
        }
        for label in sorted({*states, *events_of, *records_of, *health})
    ]


def _by_label(counts: Mapping[str, int]) -> Counter[str]:
    found: Counter[str] = Counter()
    for skills, number in counts.items():
        found.update(dict.fromkeys(labels_in(skills), number))
    return found
