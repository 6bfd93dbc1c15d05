"""The skills that a runtime has loaded, kept in step with the disk and the user's word."""

import logging
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from observers import events
from observers.config import Config
from observers.dispatch.dispatcher import Dispatcher
from observers.dispatch.recorder import Recorder, Tap
from observers.errors import ObserversError
from observers.events import Event
from observers.journal.writer import Writer
from observers.manifests.discover import skill_folders
from observers.manifests.model import SCOPES, Kind, Scope, Skill
from observers.paths import Project, is_within, real
from observers.runtime.export import Export
from observers.runtime.survey import SkillStatus, Survey, select, survey
from observers.runtime.watch import Watcher
from observers.trust.decide import Verdict
from observers.util import forks, log
from observers.worker.skills import BundledObserver, SkillObserver
from observers.worker.supervisor import WorkerObserver

#: Which of its own events a runtime emits. A stand-in for another host leaves out the App
#: events; a `quiet` one, such as a replay, tells each skill of its own load and no more.
Voice = Literal["host", "stand-in", "quiet"]

_Pairs = dict[Kind, tuple[type, type]]
_LOAD: _Pairs = {
    "skill": (events.BeforeSkillLoad, events.AfterSkillLoad),
    "plugin": (events.BeforePluginConnect, events.AfterPluginConnect),
}
_UNLOAD: _Pairs = {
    "skill": (events.BeforeSkillUnload, events.AfterSkillUnload),
    "plugin": (events.BeforePluginDisconnect, events.AfterPluginDisconnect),
}
_Key = tuple[Kind, Path]


class _Loaded(NamedTuple):
    observer: SkillObserver
    #: All that the observer was built from. When it differs, the skill is loaded anew.
    version: object


class Roster:
    def __init__(
        self,
        dispatcher: Dispatcher,
        project: Project,
        scopes: Iterable[Scope] = (),
        *,
        journal: bool = False,
        voice: Voice = "host",
        tap: Tap | None = None,
        export: bool = False,
    ) -> None:
        self.project = project
        self._dispatcher = dispatcher
        self._scopes = tuple(map(_checked, scopes))
        self._voice: Voice = voice
        writer = Writer(project.folders.journal_file, Config()) if journal else None
        self.recorder = Recorder(str(project.root), writer, tap)
        dispatcher.record_to(self.recorder)
        relays = voice != "host"
        self.export = Export(dispatcher, project.folders, relays=relays) if export else None
        self._extra: dict[Path, Scope] = {}
        self._unloaded: set[_Key] = set()
        self._loaded: dict[_Key, _Loaded] = {}
        #: Unloaded in good order, and perhaps still working through their queues.
        self._leaving: list[SkillObserver] = []
        self._decisions: dict[_Key | None, object] = {}
        self._manifests: set[str] = set()
        self._watcher = Watcher(self.reload)
        self._once = log.Once()
        self._closed = False
        self.after_fork()
        forks.register(self)
        self.survey = self._look()

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def start(self, startup: Event | None) -> None:
        """Load what was found. Skills connect first, so that they too see `startup`."""
        with self._lock:
            self._apply(self.survey, startup)

    def reload(self) -> None:
        """Load, unload and replace skills to match the disk. Silent if nothing has changed."""
        with self._lock:
            if not self._closed:
                self.survey = self._look()
                self._apply(self.survey)

    def add(self, kind: Kind, path: str | os.PathLike[str], scope: Scope | None) -> bool:
        """Load the skill or plugin at `path`, and say whether it is active."""
        folder = Path(os.path.abspath(path))
        folder = real(folder.parent.parent) / folder.parent.name if folder.is_file() else folder
        folder = real(folder.parent) / folder.name
        with self._lock:
            self._extra[folder] = _checked(scope) if scope else self._scope_of(folder)
            place = real(folder)
            self._unloaded -= {(kind, place)}
            self._unloaded -= {_key(s.skill) for s in self._held_by(place)}
            self.reload()
            found = [s for s in self.survey.statuses if _key(s.skill) == (kind, place)]
            if not found:
                del self._extra[folder]
                self.reload()
                declares = " that declares `runtime_hooks`" * (kind == "skill")
                raise ObserversError(f"{folder} has no {kind.upper()}.md{declares}.")
            return found[0].state == "active"

    def remove(self, kind: Kind, name: str) -> None:
        """Unload a skill, or a plugin with its skills, until it is added again."""
        with self._lock:
            skill = select(name, [s for s in self.survey.statuses if s.skill.kind == kind]).skill
            held = self._held_by(skill.path) if kind == "plugin" else []
            self._unloaded |= {_key(skill), *(_key(status.skill) for status in held)}
            self._apply(self.survey)

    def close(self, *, quietly: bool) -> None:
        self._watcher.stop()
        with self._lock:
            self._voice = "quiet" if quietly else self._voice
            self._closed = True
            self._unload(list(self._loaded), stay_connected=True)

    def _look(self) -> Survey:
        started = time.time_ns()
        found = survey(self.project, self._scopes, self._extra)
        folders = self.project.folders
        paths = [str(folders.trust_file), str(folders.config_file)]
        skills = [status.skill for status in found.statuses if not status.skill.bundled]
        # A manifest that is gone for a moment, in an editor or a rebase, is watched for its return.
        self._manifests |= {str(skill.manifest) for skill in skills}
        paths += [*self._manifests, *(path for skill in skills for path in skill.watched)]
        self._watch = (paths, started)
        if self.recorder.writer is not None:
            self.recorder.writer.config = found.config
        return found

    def _apply(self, found: Survey, startup: Event | None = None) -> None:
        if self.export is not None:
            self.export.configure(found.config.otel)
        statuses = {_key(status.skill): status for status in found.statuses}
        wanted = {
            key: status
            for key, status in statuses.items()
            if status.state == "active" and key not in self._unloaded
        }
        stale = [
            key
            for key, loaded in self._loaded.items()
            if key not in wanted or loaded.version != _version(wanted[key], found.config)
        ]
        self._leaving = [observer for observer in self._leaving if not observer.aborted]
        self._leaving += [self._loaded[key].observer for key in stale]
        for observer in self._leaving:
            if reason := _revoked(observer, statuses.get(_key(observer.skill))):
                self._dispatcher.disconnect(observer.skill.hooks, observer)
                observer.abort(reason)
        self._unload(stale)

        new = []
        for status in (status for key, status in wanted.items() if key not in self._loaded):
            new.append(observer := self._observer(status, found.config))
            self._loaded[_key(status.skill)] = _Loaded(observer, _version(status, found.config))
            self._dispatcher.connect(status.skill.hooks, observer)
        if startup is not None:
            self._dispatcher.emit(startup)
        self._report(found)
        self._announce(new, _LOAD)
        self._watcher.watch(*self._watch)

    def _observer(self, status: SkillStatus, config: Config) -> SkillObserver:
        skill = status.skill
        if not skill.sources:
            return SkillObserver(skill, self.project, self.recorder)
        if skill.bundled:
            return BundledObserver(skill, self.project, self.recorder)
        return WorkerObserver(skill, self.project, self.recorder, status.grants, config.workers)

    def _unload(self, keys: list[_Key], stay_connected: bool = False) -> None:
        observers = [self._loaded.pop(key).observer for key in keys]
        self._announce(observers, _UNLOAD)
        for observer in observers:
            if not (stay_connected or observer.aborted):
                self._dispatcher.disconnect(observer.skill.hooks, observer)

    def _announce(self, observers: list[SkillObserver], pairs: _Pairs) -> None:
        """Emit Before and After for each skill, with a plugin's pair around its own skills'."""
        plugins = {each.skill.path for each in observers if each.skill.kind == "plugin"}
        for observer in (each for each in observers if each.skill.plugin not in plugins):
            before, after = pairs[observer.skill.kind]
            self._tell(observer, before)
            if observer.skill.kind == "plugin":
                held = [each for each in observers if each.skill.plugin == observer.skill.path]
                self._announce(held, pairs)
            self._tell(observer, after)

    def _tell(self, observer: SkillObserver, kind: type) -> None:
        skill = observer.skill
        event = kind(name=skill.name, scope=skill.scope, path=str(skill.path))
        if self._voice != "quiet":
            self._dispatcher.emit(event)
        elif kind in skill.hooks and not observer.aborted:
            self._dispatcher.send_to(observer, event, journalled=not skill.bundled)

    def _report(self, found: Survey) -> None:
        """Log why a skill is silent, and emit each trust decision that is new."""
        if self._voice != "quiet":
            for warning in found.warnings:
                self._once.warn(warning)
            for status in found.statuses:
                self._explain(status)
        judged: list[tuple[Skill | None, Verdict]]
        judged = [(s.skill, s.verdict) for s in found.statuses if s.verdict]
        if not judged and "project" in self._scopes:
            judged = [(None, found.verdict)]
        for skill, (decision, reason) in judged:
            key = _key(skill) if skill else None
            if self._decisions.get(key) == decision:
                continue
            self._decisions[key] = decision
            event = events.TrustVerification(
                decision=decision,
                reason=reason,
                name=skill.name if skill else None,
                scope="project",
                path=str(skill.path if skill else self.project.root),
            )
            if self._voice != "quiet":
                self._dispatcher.emit(event)
            elif skill and decision == "changed":
                # A stale approval must show in the journal, but once and not for each command.
                self._dispatcher.emit(
                    replace(event, event_id=f"changed-{skill.digest[:16]}-{skill.path}")
                )

    def _explain(self, status: SkillStatus) -> None:
        skill = status.skill
        if status.state in ("disabled", "denied") or skill.only_mentions:
            logging.getLogger("observers").info("%r is %s", skill.label, status.state)
        elif status.state != "active":
            self._once.warn(f"{skill.label} is not observing: {status.reason}")
        else:
            for problem in skill.problems:
                self._once.warn(f"{problem.file}:{problem.line}: {problem.message}")

    def _held_by(self, plugin: Path) -> list[SkillStatus]:
        return [status for status in self.survey.statuses if status.skill.plugin == plugin]

    def _scope_of(self, folder: Path) -> Scope:
        for scope in SCOPES[:-1]:
            if any(is_within(folder, real(each)) for each in skill_folders(scope, self.project)):
                return scope
        return "project"


def _checked(scope: Scope) -> Scope:
    if scope not in SCOPES:
        raise ValueError(f"{scope!r} is not a scope. Choose from: {', '.join(SCOPES)}.")
    return scope


def _key(skill: Skill) -> _Key:
    return skill.kind, skill.path


def _version(status: SkillStatus, config: Config) -> object:
    skill = status.skill
    worker = (status.grants, config.workers) if skill.sources and not skill.bundled else None
    return skill.label, skill.hooks, skill.sources, worker


def _revoked(observer: SkillObserver, now: SkillStatus | None) -> str | None:
    """Say why an outgoing observer must stop at once, or `None` if it may finish its queue."""
    if now is None:
        return "the skill was removed"
    if now.state != "active":
        return f"the skill became {now.state}"
    if isinstance(observer, WorkerObserver) and observer.grants != now.grants:
        return "its grants changed"
    return None
