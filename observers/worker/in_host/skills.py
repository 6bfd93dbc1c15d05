"""A skill as an observer: one that only declares events, and one of ours with code."""

import hashlib
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from observers.dispatch.observer import Observer
from observers.dispatch.recorder import Recorder
from observers.events import Event
from observers.manifests.metadata import in_force, metadata_of
from observers.manifests.model import Skill
from observers.manifests.state import remember_owner, state_dir
from observers.paths import Project, real, same_path
from observers.util import files, log
from observers.worker.context import NOTIFICATION, SkillContext
from observers.worker.in_host import notifications
from observers.worker.in_host.rehearsal import rehearsal_of
from observers.worker.runner import Failure, Runner

#: How many bytes of records a skill may add to a journal that is behind, and what one counts for.
_FAIR_SHARE, _LEAST_WEIGHT = 8 << 20, 1 << 10


class SkillObserver(Observer):
    """A skill without code: its events go to the journal under its name, and no further."""

    recorder: Recorder
    #: For a skill in a subfolder of a monorepo, the sessions that have worked there.
    sessions: Container[str] | None = None

    def __init__(self, skill: Skill, project: Project, recorder: Recorder) -> None:
        super().__init__(skill.journal_name, skill.scope, recorder)
        self.skill = skill
        self.project = project
        self._root = str(project.root)

    def __call__(self, event: Event, size: int) -> None:
        if self.skill.sources:
            super().__call__(event, size)

    @property
    def waiting(self) -> bool:
        """Whether a call of `skill.later` is still to be made."""
        return False

    def configure(self, chosen: dict[str, Any]) -> None:
        """Take the user's values for the skill's settings, from the next call on."""

    def wants(self, event: Event) -> bool:
        if self.sessions is not None and event.session_id and event.session_id not in self.sessions:
            return False
        if self.scope != "project" or not event.project or event.project == self._root:
            return True
        return _belongs(event.project, self.project)


@lru_cache(maxsize=256)
def _belongs(folder: str, project: Project) -> bool:
    try:
        return same_path(Project.find(folder, project.folders).root, project.root)
    except ValueError:
        return False


class CodeObserver(SkillObserver):
    """A skill with code, wherever that runs: its state folder, settings, time and records."""

    #: If false, it gets an empty state folder that ends with it.
    keeps_state = True
    #: If set, gets the seconds that each call took by its event's id, and the start's by `None`.
    timings: dict[str | None, float] | None = None

    def __init__(self, skill: Skill, project: Project, recorder: Recorder) -> None:
        super().__init__(skill, project, recorder)
        version = os.fsencode(skill.location + skill.digest)
        self._version = hashlib.sha256(version).hexdigest()[:12]
        self._counted: Event | None = None
        self._queued = 0
        self._counts: Counter[str] = Counter()
        self._in_timer = False
        self._held_back = 0
        self._rehearsal = rehearsal_of(project)
        #: In a rehearsal, the time of the event or timer in hand.
        self._moment = time.time()
        self._defaults = metadata_of(skill).settings
        self.configure({})
        if self._rehearsal is None:
            self._allowance = notifications.shared_allowance((project.folders, skill.location))
        else:
            self._allowance = notifications.Allowance()
            self._rehearsal.observers.append(self)

    def configure(self, chosen: dict[str, Any]) -> None:
        rehearsal = self._rehearsal
        self.settings = in_force(self._defaults, rehearsal.settings if rehearsal else chosen)

    def now(self) -> float:
        return self._moment if self._rehearsal else time.monotonic()

    def pass_time(self, until: datetime) -> None:
        """In a rehearsal, queue the calls of `skill.later` that are due by `until`."""

    def _reset(self) -> None:
        super()._reset()
        self._stand_in: Path | None = None

    def record(self, kind: str, data: dict[str, Any], event: Event | None) -> None:
        if kind == NOTIFICATION:
            if not self._allowance.spend(self.now()):
                self._held_back += 1
                return
            data = {**data, "text": notifications.shorten(data.get("text", ""))}
        record_id = None
        # An event that is sent again gives the same ids. A timer's call is never made again.
        if event is not None and not self._in_timer:
            if event is not self._counted:
                self._counted, self._counts = event, Counter()
            self._counts[kind] += 1
            record_id = f"{event.event_id}/{self._version}/{kind}/{self._counts[kind]}"
        size = self.recorder.record(self.scope, self.name, kind, data, event, record_id)
        self._queued += max(size, _LEAST_WEIGHT)

    def record_held_back(self, event: Event | None) -> None:
        """Count the notifications that were past the limit since the last call."""
        number, self._held_back = self._held_back, 0
        if number:
            data = {"notifications": number, "reason": notifications.TOO_MANY}
            self.record("dropped", data, event)

    def make_way(self) -> None:
        """Wait while the journal is behind, so that one skill's records crowd out nobody's."""
        recorder = self.recorder
        while recorder.crowded:
            if self._queued < _FAIR_SHARE or recorder.closed or self.aborted:
                return
            recorder.wait(time.monotonic() + 0.05)
        self._queued = 0

    @contextmanager
    def timing(self, event: Event | None) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            if self.timings is not None:
                key = event.event_id if event else None
                self.timings.setdefault(key, time.perf_counter() - began)

    def state_dir(self) -> Path:
        """Create and return the state folder or, failing that, one that ends with the runtime."""
        if self._stand_in is None and self.keeps_state:
            folder = self.project.folders.state
            try:
                folder = state_dir(self.skill, self.project.folders)
                if real(folder) != folder:
                    raise OSError(0, "it is a link, which could lead anywhere")
                if not os.access(files.make_private_dir(folder), os.W_OK):
                    raise OSError(0, "it is read-only")
                if not self.skill.bundled:
                    remember_owner(self.skill, folder, self.project.folders)
                return folder
            except OSError as error:
                log.warn(f"{self.label} will not keep its state: {folder}: {error.strerror}.")
        if self._stand_in is None:
            self._stand_in = Path(tempfile.mkdtemp(prefix="observers-")).resolve()
        return self._stand_in

    def abort(self, reason: str) -> None:
        super().abort(reason)
        if self._stand_in is not None:
            shutil.rmtree(self._stand_in, ignore_errors=True)


class BundledObserver(CodeObserver):
    """A skill from our own package, which is the only kind that runs in the host's process."""

    _runner: Runner | None = None
    _event: Event | None = None

    def consume(self, batch: list[Event]) -> None:
        self.make_way()
        for event in batch:
            self._event = event
            with self.timing(event):
                failure = self._handle(event)
            if failure:
                self.fail(event, failure)
            self.record_held_back(event)

    def _handle(self, event: Event) -> Failure | None:
        if self._runner is None:
            # What is not journalled, such as a replay, must leave no trace in a report.
            self.keeps_state &= self.recorder.writer is not None
            context = SkillContext(
                self.skill.name,
                self.state_dir,
                lambda kind, data: self.record(kind, data, self._event),
                path=self.skill.path,
                settings=self.settings,
            )
            runner = Runner(self.skill.sources, str(self.skill.path), self.skill.hooks, context)
            if failure := runner.load():
                return failure
            self._runner = runner
        return self._runner.handle(event)
