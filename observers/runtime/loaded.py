"""The skills that are connected to a dispatcher, and their load and unload events."""

import logging
import os
from collections import defaultdict
from collections.abc import Set
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from observers import events
from observers.config import Config, WorkersConfig
from observers.dispatch.dispatcher import Dispatcher
from observers.dispatch.recorder import Recorder
from observers.manifests.model import Kind, Scope, Skill
from observers.notify.notifier import Notices
from observers.paths import Project, real
from observers.runtime.survey import SkillStatus, Survey
from observers.trust.choices import (
    Access,
    access_of,
    denied_roots,
    identity,
    is_disabled,
    settings_of,
)
from observers.trust.decide import TrustVerdict
from observers.util import log
from observers.worker.in_host.fleet import WorkerObserver
from observers.worker.in_host.skills import BundledObserver, SkillObserver
from observers.worker.in_host.supervisor import Environments, OnRefusal
from observers.worker.in_host.timers import Clock

_Pairs = dict[Kind, tuple[type, type]]
_LOAD: _Pairs = {
    "skill": (events.BeforeSkillLoad, events.AfterSkillLoad),
    "plugin": (events.BeforePluginConnect, events.AfterPluginConnect),
}
_UNLOAD: _Pairs = {
    "skill": (events.BeforeSkillUnload, events.AfterSkillUnload),
    "plugin": (events.BeforePluginDisconnect, events.AfterPluginDisconnect),
}
Key = tuple[Kind, Path]
_MAX_FOLDERS = 200


class _Loaded(NamedTuple):
    observer: SkillObserver
    #: All that the observer was built from. When it differs, the skill is loaded anew.
    version: object


class _AgentPlugin(NamedTuple):
    """An agent's plugin that has no PLUGIN.md, as its connect and disconnect events describe it."""

    name: str
    scope: Scope
    path: Path
    version: str | None


def make_observer(
    skill: Skill,
    project: Project,
    recorder: Recorder,
    clock: Clock,
    access: Access,
    config: WorkersConfig,
    environments: Environments | None = None,
    on_refusal: OnRefusal = lambda reason: None,
) -> SkillObserver:
    """Return the observer that runs `skill`: in a worker, unless it is ours or has no code."""
    if not skill.sources:
        return SkillObserver(skill, project, recorder, clock)
    if skill.bundled:
        return BundledObserver(skill, project, recorder, clock)
    environments = environments or (lambda event: os.environ)
    return WorkerObserver(skill, project, recorder, clock, access, config, environments, on_refusal)


class Workplaces:
    """The folders in which each session's agent works, which decide its skills in a monorepo."""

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


class LoadedSkills:
    """Keeps one observer connected for each skill that should run. The caller serialises calls.

    While `quiet`, a skill's load and unload events go to that skill alone.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        recorder: Recorder,
        notices: Notices,
        environments: Environments | None,
        clock: type[Clock],
        *,
        quiet: bool,
    ) -> None:
        self.quiet = quiet
        self._notices = notices
        self._environments = environments
        self._new_clock = clock
        self.workplaces = Workplaces()
        self._dispatcher = dispatcher
        self._recorder = recorder
        self._loaded: dict[Key, _Loaded] = {}
        #: Unloaded normally, and perhaps still working through their queues.
        self._draining: list[SkillObserver] = []
        self._decisions: dict[Key | None, object] = {}
        self._once = log.Once()

    def connect(self, found: Survey, excluded: Set[Key]) -> list[SkillObserver]:
        """Connect the active skills, except `excluded`, and unload the rest. Return new ones."""
        active = (status for status in found.statuses if status.state == "active")
        wanted = {status.skill.key: status for status in active if status.skill.key not in excluded}
        stale = [
            key
            for key, loaded in self._loaded.items()
            if key not in wanted or loaded.version != _version(wanted[key], found.config)
        ]
        self._draining = [observer for observer in self._draining if not observer.aborted]
        self._draining += [self._loaded[key].observer for key in stale]
        for observer in self._draining:
            if reason := _stop_reason(observer, found):
                self._dispatcher.disconnect(observer.skill.hooks, observer)
                observer.abort(reason)
        outgoing = [self._loaded.pop(key).observer for key in stale]
        self._announce(outgoing, _UNLOAD)
        for observer in (each for each in outgoing if not each.aborted):
            self._dispatcher.disconnect(observer.skill.hooks, observer)

        for key, loaded in self._loaded.items():
            loaded.observer.configure(settings_of(found.store, wanted[key].identity))

        new = []
        for status in (status for key, status in wanted.items() if key not in self._loaded):
            observer = make_observer(
                status.skill,
                found.project,
                self._recorder,
                self._new_clock(),
                status.access,
                found.config.workers,
                self._environments,
                on_refusal=partial(self._notices.update, status.skill, "refused"),
            )
            observer.configure(settings_of(found.store, status.identity))
            if status.skill.base:
                observer.sessions = self.workplaces.sessions[status.skill.base]
            new.append(observer)
            self._loaded[status.skill.key] = _Loaded(observer, _version(status, found.config))
            self._dispatcher.connect(status.skill.hooks, observer)
        return new

    def announce(self, found: Survey, new: list[SkillObserver]) -> None:
        """Log why each inactive skill does not run, and emit new trust decisions and loads."""
        if not self.quiet:
            for warning in found.warnings:
                self._once.warn(warning)
            for status in found.statuses:
                self._log_status(status)
        for status in found.statuses:
            if status.skill.has_code and status.state in ("active", "changed"):
                self._notices.update(status.skill, "changed", status.reason or None)
        self._announce_trust(found)
        self._announce(new, _LOAD)

    def advance_clocks(self, until: datetime) -> None:
        for loaded in self._loaded.values():
            loaded.observer.advance_clock(until)

    def close(self) -> None:
        """Announce every unload. The skills stay connected while the dispatcher drains."""
        outgoing, self._loaded = self._loaded, {}
        self._announce([loaded.observer for loaded in outgoing.values()], _UNLOAD)

    def _announce(self, observers: list[SkillObserver], pairs: _Pairs) -> None:
        """Emit Before and After for each skill, with a plugin's pair around its own skills'."""
        groups: dict[_AgentPlugin | None, list[SkillObserver]] = {}
        for observer in observers:
            groups.setdefault(_agent_plugin(observer.skill), []).append(observer)
        # A plugin stays connected while one of its skills does.
        others = (each.observer for each in self._loaded.values() if each.observer not in observers)
        staying = {_agent_plugin(observer.skill) for observer in others}
        before, after = pairs["plugin"]
        for connection, held in groups.items():
            if connection and connection not in staying:
                self._emit_about(before, connection, held)
            self._announce_skills(held, pairs)
            if connection and connection not in staying:
                self._emit_about(after, connection, held)

    def _announce_skills(self, observers: list[SkillObserver], pairs: _Pairs) -> None:
        plugins = {each.skill.path for each in observers if each.skill.kind == "plugin"}
        for observer in (each for each in observers if each.skill.plugin not in plugins):
            before, after = pairs[observer.skill.kind]
            self._emit_about(before, observer.skill, [observer])
            if observer.skill.kind == "plugin":
                held = [each for each in observers if each.skill.plugin == observer.skill.path]
                self._announce_skills(held, pairs)
            self._emit_about(after, observer.skill, [observer])

    def _emit_about(
        self, kind: type, about: Skill | _AgentPlugin, own: list[SkillObserver]
    ) -> None:
        event = kind(name=about.name, scope=about.scope, path=str(about.path))
        if not self.quiet:
            self._dispatcher.emit(event)
            return
        for observer in own:
            if kind in observer.skill.hooks and not observer.aborted:
                self._dispatcher.send_to(observer, event, journalled=not observer.skill.bundled)

    def _announce_trust(self, found: Survey) -> None:
        judged: list[tuple[Skill | None, TrustVerdict]]
        judged = [(s.skill, s.verdict) for s in found.statuses if s.verdict]
        if not judged and "project" in found.scopes:
            judged = [(None, found.verdict)]
        for skill, (decision, reason) in judged:
            key = skill.key if skill else None
            if self._decisions.get(key) == decision:
                continue
            self._decisions[key] = decision
            event = events.TrustVerification(
                decision=decision,
                reason=reason,
                name=skill.name if skill else None,
                scope="project",
                path=str(skill.path if skill else found.project.root),
            )
            if not self.quiet:
                self._dispatcher.emit(event)
            elif skill and decision == "changed":
                # A stale approval must show in the journal, but once and not for each command.
                self._dispatcher.emit(
                    replace(event, event_id=f"changed-{skill.digest[:16]}-{skill.path}")
                )

    def _log_status(self, status: SkillStatus) -> None:
        skill = status.skill
        if status.state in ("disabled", "denied") or skill.only_mentions:
            logging.getLogger("observers").info("%r is %s", skill.label, status.state)
        elif status.state != "active":
            self._once.warn(f"{skill.label} is not observing: {status.reason}")
        else:
            for problem in skill.problems:
                self._once.warn(str(problem))


def _version(status: SkillStatus, config: Config) -> object:
    skill = status.skill
    worker = (status.access, config.workers) if skill.sources and not skill.bundled else None
    release = skill.package and skill.package.version
    return skill.label, skill.location, skill.base, release, skill.hooks, skill.sources, worker


def _agent_plugin(skill: Skill) -> _AgentPlugin | None:
    package = skill.package
    if package is None or skill.kind == "plugin" or skill.plugin is not None:
        return None
    return _AgentPlugin(package.name, skill.scope, real(package.root), package.version)


def _stop_reason(observer: SkillObserver, found: Survey) -> str | None:
    """Return why an outgoing observer must stop at once, or `None` if it may finish its queue."""
    skill = observer.skill
    if skill.package is not None:
        return _plugin_stop_reason(observer, found)
    now = next((status for status in found.statuses if status.skill.key == skill.key), None)
    if now is None:
        return "the skill was removed"
    if now.state != "active":
        return f"the skill became {now.state}"
    if isinstance(observer, WorkerObserver) and observer.access != now.access:
        return "its grants changed"
    return None


def _plugin_stop_reason(observer: SkillObserver, found: Survey) -> str | None:
    """Return why a skill of an agent's plugin must stop at once: disabled, untrusted or changed.

    If the agent merely upgraded, disabled or removed the plugin, it may see its own disconnect.
    """
    skill, store = observer.skill, found.store
    known_as = identity(found.project.root, skill)
    if is_disabled(store, known_as):
        return "the skill became disabled"
    if skill.scope == "project" and found.verdict.decision != "trusted":
        return f"the skill became {found.verdict.decision}"
    if any(each.skill.key == skill.key and each.state == "changed" for each in found.statuses):
        return "the skill became changed"
    access = access_of(store, found.project.root, skill, known_as, denied_roots(store))
    if isinstance(observer, WorkerObserver) and observer.access != access:
        return "its grants changed"
    return None
