"""Running skills on the time of their events and not the clock's, for tests and `try`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from observers.paths import Project

if TYPE_CHECKING:
    from observers.worker.in_host.skills import CodeObserver


class Rehearsal:
    def __init__(self, settings: dict[str, Any]) -> None:
        #: These stand in for the user's.
        self.settings = settings
        self.observers: list[CodeObserver] = []


_running: dict[Project, Rehearsal] = {}


@contextmanager
def rehearse(project: Project, settings: dict[str, Any]) -> Iterator[Rehearsal]:
    """Enlist each observer that is made for `project` while this lasts."""
    rehearsal = _running[project] = Rehearsal(settings)
    try:
        yield rehearsal
    finally:
        del _running[project]


def rehearsal_of(project: Project) -> Rehearsal | None:
    return _running.get(project)
