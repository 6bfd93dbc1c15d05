"""Which skills the agent used, which it never did, and how each observer is doing."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import starmap
from typing import Any

import msgspec

from observers import events
from observers.journal import reader
from observers.journal.reader import labels_in
from observers.manifests.discover import Discovery
from observers.manifests.model import Scope, Skill
from observers.paths import Project, is_within, real
from observers.report.formats import iso
from observers.report.turns import TurnFigures, cost_of
from observers.runtime.invoked import meant_by
from observers.runtime.survey import survey
from observers.util.folders import is_local


class _Use(msgspec.Struct):
    number: int
    latest: datetime
    #: By a key that stays unique after the figures have been cached.
    turns: dict[str, TurnFigures] = {}

    def merge(self, other: "_Use") -> None:
        self.number, self.latest = self.number + other.number, max(self.latest, other.latest)
        self.turns |= other.turns


class SkillUse(msgspec.Struct):
    #: By the name and the path that the agent gave.
    uses: dict[tuple[str, str | None], _Use] = {}

    def add(self, event: events.SkillInvoked, turn: TurnFigures | None) -> None:
        turns = {} if turn is None else {f"{id(turn)} {event.session_id}": turn}
        self._add((event.name.removeprefix("$"), event.path), _Use(1, event.timestamp, turns))

    def finish(self) -> None:
        for use in self.uses.values():
            for turn in use.turns.values():
                turn.shorten()

    def merge(self, other: "SkillUse") -> None:
        for key, use in other.uses.items():
            self._add(key, use)

    def _add(self, key: tuple[str, str | None], use: _Use) -> None:
        if self.uses.setdefault(key, use) is not use:
            self.uses[key].merge(use)

    def to_dict(self, here: Project, roots: Iterable[str]) -> dict[str, Any]:
        """Compare use with the skills that the user, and each project of `roots`, has today."""
        installed = _installed(here, roots)
        rows: defaultdict[str, list[_Use]] = defaultdict(list)
        for (name, path), use in self.uses.items():
            rows[self._canonical_name(name, path, installed)].append(use)
        used = sorted(starmap(_row, rows.items()), key=lambda row: (-row["uses"], row["name"]))
        taken = {_full_name(s) for name in rows for s in _skills_named(name, installed)}
        unused = [
            {"name": s.name, "scope": s.scope, "path": str(s.path), "observes": bool(s.hooks)}
            for s in _without_duplicates(installed)
            if _full_name(s) not in taken and _is_offered(s, here)
        ]
        return {"used": used, "never_used": unused}

    def _canonical_name(self, name: str, path: str | None, installed: list[Skill]) -> str:
        """Agents call a plugin's skill `demo:x` or `x`. Return the first, where that is certain."""
        at_path = meant_by(name, path, installed) if path else []
        meant = at_path or meant_by(name, None, installed)
        names = {_full_name(skill) if skill.plugin_name else name for skill in meant}
        if not names and ":" not in name:
            # It has been removed since, so only the other uses can show its plugin.
            names = {other for other, _ in self.uses if other.endswith(f":{name}")}
        return names.pop() if len(names) == 1 else name


def _full_name(skill: Skill) -> str:
    return f"{skill.plugin_name}:{skill.name}" if skill.plugin_name else skill.name


def _is_offered(skill: Skill, here: Project) -> bool:
    """No agent looks in our own folders, so a skill there only observes, and cannot be used."""
    return not any(is_within(skill.manifest, f) for f in (here.folders.config, here.folders.site))


def _skills_named(name: str, installed: list[Skill]) -> list[Skill]:
    """Return the skills that a row may stand for, so that none is wrongly said to be unused."""
    exact = [skill for skill in installed if _full_name(skill) == name]
    return exact or meant_by(name.rpartition(":")[2], None, installed)


def _without_duplicates(installed: list[Skill]) -> list[Skill]:
    """Leave out plugins that are switched off, and a second agent's copy of one."""
    found: dict[object, Skill] = {}
    for skill in installed:
        if skill.package is None or skill.package.enabled:
            found.setdefault(_full_name(skill) if skill.package else skill.path, skill)
    return list(found.values())


def _row(name: str, uses: list[_Use]) -> dict[str, Any]:
    turns = list({key: turn for use in uses for key, turn in use.turns.items()}.values())
    times = [turn.duration_ms for turn in turns if turn.duration_ms is not None]
    return {
        "name": name,
        "uses": sum(use.number for use in uses),
        "last_used": iso(max(use.latest for use in uses)),
        "turns": len(turns),
        "tool_errors": sum(turn.tool_errors for turn in turns),
        **cost_of(turns),
        "turn_ms": round(sum(times), 3) if times else None,
        "untimed_turns": len(turns) - len(times),
    }


def _installed(here: Project, roots: Iterable[str]) -> list[Skill]:
    searches: list[tuple[Project, tuple[Scope, ...]]] = [(here, ("system", "user"))]
    present = [real(root) for root in roots if is_local(root) and os.path.isdir(root)]
    searches += [(Project(root, here.folders), ("project",)) for root in present]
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

    `seen` and `recorded` count events and records by the journal's `skills` column.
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
