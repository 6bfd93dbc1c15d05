"""The system skills' own code, run over the journal.

A live skill forgets when its process ends, which under `observers emit` is after every event.
Run again over the events that it saw, it links what no single process could.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from observers import events
from observers.events import Event
from observers.manifests.model import ENTRY_POINT
from observers.paths import bundled_skills
from observers.worker.context import SkillContext
from observers.worker.runner import Runner


class Rerun:
    """A fresh copy of a system skill, whose records go to `record` and not to the journal."""

    def __init__(self, name: str, record: Callable[[str, dict[str, Any], Event], None]) -> None:
        self._name = name
        self._mark = f"\nsystem:{name}\n"
        self._event: Event = events.AppStartup()
        folder = bundled_skills() / name
        skill = SkillContext(
            name, _no_state, lambda kind, data: record(kind, data, self._event), path=folder
        )
        sources = {ENTRY_POINT: (folder / ENTRY_POINT).read_bytes()}
        runner = Runner(sources, str(folder), events.ALL, skill)
        if failure := runner.load():
            raise RuntimeError(f"the system skill {name} did not load:\n{failure['traceback']}")
        # Called directly, so that a bug of ours or a Ctrl-C ends the report.
        self._handlers = runner.handlers
        # In the journal, an unload is only the end of one process among many.
        self._unload = self._handlers.pop(events.BeforeSkillUnload, None)
        self.kinds = frozenset(self._handlers)

    def add(self, event: Event, skills: str) -> None:
        """Deliver an event of one of `kinds`, unless the live skill missed it, as when disabled."""
        if self._mark in skills:
            self._event = event
            self._handlers[type(event)](event)

    def finish(self) -> None:
        if self._unload is not None:
            self._unload(events.BeforeSkillUnload(name=self._name))


def _no_state() -> Path:
    raise OSError("a skill that a report runs again has no state folder")
