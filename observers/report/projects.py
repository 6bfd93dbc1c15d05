"""What was done in each project, and which edits went outside it."""

import ntpath
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from observers.report.formats import iso
from observers.report.sessions import SessionTotals, total_of, totals_of
from observers.report.worktrees import repositories
from observers.util.folders import is_local

#: The number of edits, by the root of the event's project and then by path.
Edits = dict[str | None, dict[str, int]]
_FILES_LISTED = 20


def file_rows(edits: Mapping[str, int]) -> list[dict[str, Any]]:
    """Return a row for each file, the most edited first."""
    ranked = sorted(edits.items(), key=lambda pair: (-pair[1], pair[0]))
    return [{"path": path, "edits": number} for path, number in ranked]


class Projects:
    """Sessions and edits by project. A worktree counts as its repository."""

    def __init__(self, sessions: Mapping[str, SessionTotals], edits: Edits, home: Path) -> None:
        self._home = home
        roots = filter(None, (*edits, *(session.project for session in sessions.values())))
        self._owners = repositories(roots, home)
        self._sessions: defaultdict[str | None, dict[str, SessionTotals]] = defaultdict(dict)
        for name, session in sessions.items():
            self._sessions[session.project and self._owners[session.project]][name] = session
        self._edits: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for root, counts in edits.items():
            self._edits[root and self._owners[root]].update(counts)

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each project that has a session: the dearest, then the latest, first."""
        rows = sorted(map(self._row, self._sessions), key=lambda row: row["last"], reverse=True)
        return sorted(rows, key=lambda row: -(row["known_cost_usd"] or 0))

    def outside_edits(self) -> list[dict[str, Any]]:
        """Return a row for each file that was edited from a project which does not hold it."""
        rows = []
        real_folder = cache(os.path.realpath)
        for project in sorted(filter(None, self._edits)):
            trees = [tree for tree, owner in self._owners.items() if owner == project]
            holds = _containment_test([project, *trees], self._home, real_folder)
            outside = {path: n for path, n in self._edits[project].items() if not holds(path)}
            rows += [{**row, "project": project} for row in file_rows(outside)]
        return sorted(rows, key=lambda row: -row["edits"])

    def _row(self, project: str | None) -> dict[str, Any]:
        sessions, edits = self._sessions[project], self._edits[project]
        return {
            "project": project,
            "session_ids": list(sessions),
            "last": iso(max(session.last for session in sessions.values())),
            "files_changed": len(edits),
            "files": file_rows(edits)[:_FILES_LISTED],
            **totals_of(list(sessions.values())),
            **total_of(session.usage for session in sessions.values()).to_dict(),
        }


def _containment_test(
    roots: list[str], home: Path, real_folder: Callable[[str], str]
) -> Callable[[str], bool]:
    """Return a function that says whether a path is in one of `roots`, or relative to the first.

    The roots may be another machine's. On this one, symbolic links are followed as they are today.
    """
    system = ntpath if ntpath.splitdrive(roots[0])[0] else posixpath

    def resolve(path: str) -> str:
        path = system.normpath(system.join(roots[0], path))
        if is_local(path):
            folder, name = os.path.split(path)
            is_link = os.path.islink(path)
            path = os.path.realpath(path) if is_link else os.path.join(real_folder(folder), name)
        return str(system.normcase(system.join(path, "")))

    prefixes = tuple(map(resolve, roots))

    def holds(path: str) -> bool:
        return resolve(f"{home}{path[1:]}" if path[:2] == "~/" else path).startswith(prefixes)

    return holds
