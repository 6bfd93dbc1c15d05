"""Where in a project each session's agent works, which decides a monorepo's skills."""

from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from observers.paths import Project

_MAX_FOLDERS = 200


class Workplaces:
    def __init__(self) -> None:
        #: For each folder, the sessions that have worked in it or below it.
        self.sessions: defaultdict[Path, set[str]] = defaultdict(set)
        self._noted: set[tuple[str, str]] = set()

    def enter(self, project: Project, session_id: str, folder: str) -> Project:
        """Note that a session works in `folder`, and return the project with that folder in it."""
        if (session_id, folder) in self._noted:
            return project
        self._noted.add((session_id, folder))
        there = Project.find(folder, project.folders)
        # A clone inside the project is another project, with a trust of its own.
        if there.root != project.root:
            return project
        for place in there.places:
            self.sessions[place].add(session_id)
        working = tuple(dict.fromkeys((*project.working, *there.working)))
        return replace(project, working=working[-_MAX_FOLDERS:])
