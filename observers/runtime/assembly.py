"""The one place where a project's parts are put together, and kept in step with the disk."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from observers.config import Config
from observers.dispatch.dispatcher import Dispatcher
from observers.dispatch.recorder import Recorder, Tap
from observers.errors import ObserversError
from observers.events import Event
from observers.journal.writer import Writer
from observers.manifests.discover import skill_folders
from observers.manifests.model import SCOPES, Kind, Scope
from observers.notify.notifier import Displays, Notices, Notifier
from observers.paths import Project, is_within, real
from observers.prices import Prices
from observers.runtime.export import Export
from observers.runtime.loaded import Key, LoadedSkills
from observers.runtime.survey import Survey, select, survey
from observers.runtime.watch import Watcher
from observers.util import forks, log
from observers.worker.in_host.supervisor import Environments
from observers.worker.in_host.timers import Clock

if TYPE_CHECKING:
    from observers.hooks.manager import HooksManager

# Some changes show in no watched file, such as a skill's first `runtime_hooks` line. Unless it is
# asked to be thorough, `refresh` spends a hundredth of the time on searching for those.
_SEARCH_PAUSE_FACTOR = 100


class Assembly:
    """A project's journal, exporter, notifier, shell hooks and skills, around one dispatcher.

    `hooks` gives the manager for the user's shell hooks, and is called only if there are any.
    `export` says that the events are live, so that traces and notifications go out.
    `displays` finds the display of a session, and `environments` the variables of an event's
    agent, if those are not this process's own.
    `clock` is the class of each skill's clock.
    `relays` says that the events are another process's, which lives on after `close`.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        project: Project,
        scopes: Iterable[Scope] = (),
        *,
        journal: bool = False,
        tap: Tap | None = None,
        export: bool = False,
        displays: Displays | None = None,
        environments: Environments | None = None,
        clock: type[Clock] = Clock,
        hooks: "Callable[[], HooksManager] | None" = None,
        relays: bool = False,
        quiet: bool = False,
    ) -> None:
        self._dispatcher = dispatcher
        self._project = project
        self._scopes = tuple(map(_valid_scope, scopes))
        self._writer = Writer(project.folders.journal_file, Config()) if journal else None
        self.recorder = Recorder(str(project.root), self._writer, tap)
        dispatcher.record_to(self.recorder)
        self._export = Export(dispatcher, project.folders, relays=relays) if export else None
        self._notifier = Notifier(project.folders, displays)
        if export:
            self.recorder.notifier = self._notifier
        notices = Notices(project.folders, self.recorder)
        self._skills = LoadedSkills(
            dispatcher, self.recorder, notices, environments, clock, quiet=quiet
        )
        self._watcher = Watcher(self.load)
        if hooks is not None and os.path.lexists(project.folders.hooks_file):
            from observers.hooks.shell import register_shell_hooks

            for message in register_shell_hooks(hooks(), project):
                log.warn(message)
        #: The folders that the host loaded by path, and the skills that it unloaded.
        self._extra: dict[Path, Scope] = {}
        self._unloaded: set[Key] = set()
        self._manifests: set[str] = set()
        self._survey: Survey | None = None
        self.prices: Prices | None = None
        self._search_at = 0.0
        self._closed = False
        self.after_fork()
        forks.register(self)

    @property
    def survey(self) -> Survey:
        """What the last `load` found."""
        assert self._survey is not None
        return self._survey

    def load(self, startup: Event | None = None) -> None:
        """Load, unload and replace skills to match the disk. Silent if nothing has changed."""
        with self._lock:
            if self._closed:
                return
            began, began_ns = time.monotonic(), time.time_ns()
            # Discover, parse, check the taxonomy, check trust.
            found = survey(self._project, self._scopes, self._extra, previous=self._survey)
            self._survey = found
            self.prices = Prices(found.config.prices)
            self._dispatcher.price_with(self.prices)
            if self._writer is not None:
                self._writer.config = found.config
            self._notifier.config = found.config.notify
            if self._export is not None:
                self._export.configure(found.config.otel)
            # Connect before anything is emitted, so that skills too see the startup.
            new = self._skills.connect(found, excluded=self._unloaded)
            if startup is not None:
                self._dispatcher.emit(startup)
            self._skills.announce(found, new)
            self._watcher.watch(self._paths_to_watch(found), began_ns)
            self._search_at = began + (time.monotonic() - began) * _SEARCH_PAUSE_FACTOR

    def refresh(self, *, thorough: bool) -> None:
        """Load now if a watched file has changed, or if a full search is due."""
        if thorough or time.monotonic() >= self._search_at or self._watcher.sees_change():
            self.load()

    def work_in(self, session_id: str, folder: str) -> None:
        """Give a session the skills between the root and the folder in which its agent works."""
        with self._lock:
            before = self._project
            self._project = self._skills.workplaces.enter(before, session_id, folder)
            # With no working folder, the last search already used the root.
            if self._project.working not in (before.working, (before.root,)):
                self.load()

    def advance_clocks(self, until: datetime) -> None:
        with self._lock:
            self._skills.advance_clocks(until)

    def add(self, kind: Kind, path: str | os.PathLike[str], scope: Scope | None) -> bool:
        """Load the skill or plugin at `path`, and return whether it is active."""
        folder = Path(os.path.abspath(path))
        folder = real(folder.parent.parent) / folder.parent.name if folder.is_file() else folder
        folder = real(folder.parent) / folder.name
        key = kind, real(folder)
        with self._lock:
            self._extra[folder] = _valid_scope(scope) if scope else self._scope_of(folder)
            self._unloaded -= self._with_its_skills(key)
            self.load()
            for status in self.survey.statuses:
                if status.skill.key == key:
                    return status.state == "active"
            del self._extra[folder]
            self.load()
        wanted = "SKILL.md that declares `runtime_hooks`" if kind == "skill" else "PLUGIN.md"
        raise ObserversError(f"{folder} has no {wanted}.")

    def remove(self, kind: Kind, name: str) -> None:
        """Unload a skill, or a plugin with its skills, until it is added again."""
        with self._lock:
            skill = select(name, [s for s in self.survey.statuses if s.skill.kind == kind]).skill
            self._unloaded |= self._with_its_skills(skill.key)
            self.load()

    def close(self, deadline: float, *, quietly: bool) -> None:
        """Unload the skills, drain the dispatcher, and export what is left."""
        self._watcher.stop()
        try:
            with self._lock:
                self._closed = True
                self._skills.quiet |= quietly
                self._skills.close()
        finally:
            self._dispatcher.close(deadline)
            self._notifier.close()
            if self._export is not None:
                self._export.close(deadline)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def _paths_to_watch(self, found: Survey) -> list[str]:
        ours = self._project.folders
        skills = [status.skill for status in found.statuses if not status.skill.bundled]
        # A manifest that is gone for a moment, in an editor or a rebase, is watched for its return.
        self._manifests |= {str(skill.manifest) for skill in skills}
        paths = [*map(str, (ours.trust_file, ours.config_file)), *found.watched, *self._manifests]
        return paths + [path for skill in skills for path in skill.watched]

    def _with_its_skills(self, key: Key) -> set[Key]:
        kind, folder = key
        skills = (status.skill for status in self.survey.statuses)
        return {key, *(each.key for each in skills if kind == "plugin" and each.plugin == folder)}

    def _scope_of(self, folder: Path) -> Scope:
        for scope in SCOPES[:-1]:
            if any(is_within(folder, real(each)) for each in skill_folders(scope, self._project)):
                return scope
        return "project"


def _valid_scope(scope: Scope) -> Scope:
    if scope not in SCOPES:
        raise ValueError(f"{scope!r} is not a scope. Choose from: {', '.join(SCOPES)}.")
    return scope
