"""A skill as an observer: which events it gets, its settings, its state folder and its records."""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from observers.dispatch.observer import Observer
from observers.dispatch.recorder import Recorder, SkillKey
from observers.events import Event
from observers.manifests.metadata import in_force, metadata_of
from observers.manifests.model import Skill
from observers.manifests.state import remember_owner, state_dir
from observers.paths import Project, real, same_path
from observers.redact import redact_text
from observers.util import files, forks, log
from observers.util.values import as_text
from observers.worker.context import DISMISSED, NOTIFICATION, SkillContext
from observers.worker.in_host.timers import Clock
from observers.worker.runner import Failure, Runner

# The host enforces these two, because a skill could get round any limit in its own worker.
MAX_NOTIFICATION_CHARS = 1000
MAX_NOTIFICATIONS_PER_MINUTE = 10
#: How many bytes of records one skill may add while the journal is behind.
_JOURNAL_SHARE_BYTES = 8 << 20
#: The least that a record counts towards that share.
_MIN_RECORD_BYTES = 1 << 10


class SkillObserver(Observer):
    """What every skill has in the host, and all that a skill without code needs.

    The intake journals such a skill's events under its name, and nothing is queued. A skill with
    code is a `BundledObserver`, below, or a `fleet.WorkerObserver`.
    """

    recorder: Recorder
    #: For a skill in a subfolder of a monorepo, the sessions that have worked there.
    sessions: Container[str] | None = None
    #: If false, the skill gets an empty state folder, which is removed when it stops.
    keeps_state = True
    #: If set, collects the seconds that each call took, by event id. The start is under `None`.
    timings: dict[str | None, float] | None = None

    def __init__(self, skill: Skill, project: Project, recorder: Recorder, clock: Clock) -> None:
        super().__init__(skill.journal_name, skill.scope, recorder)
        self.skill = skill
        self.project = project
        self.clock = clock
        #: Whether the call in progress is a timer's, from `skill.later`.
        self.in_timer = False
        self._root = str(project.root)
        self._version = hashlib.sha256(os.fsencode(skill.location + skill.digest)).hexdigest()[:12]
        #: The event that last made a record, and how many of each kind it has made.
        self._last_event: Event | None = None
        self._record_counts: Counter[str] = Counter()
        self._journal_bytes = 0
        self._rate_limit = _RateLimit() if clock.simulated else _shared_rate_limit(skill, project)
        self._dropped_notifications = 0
        #: The keys of the notifications that would be on show, if the events were live.
        self._undelivered_keys: set[SkillKey] = set()
        self._defaults = metadata_of(skill).settings
        self.configure({})

    def _reset(self) -> None:
        super()._reset()
        self._temporary_state: Path | None = None

    def wants(self, event: Event) -> bool:
        if self.sessions is not None and event.session_id and event.session_id not in self.sessions:
            return False
        if self.scope != "project" or not event.project or event.project == self._root:
            return True
        return _belongs(event.project, self.project)

    def __call__(self, event: Event, size: int) -> None:
        if self.skill.sources:
            super().__call__(event, size)

    def configure(self, chosen: dict[str, Any]) -> None:
        """Apply the user's values for the skill's settings, from the next call on."""
        self.settings = in_force(self._defaults, chosen)

    def advance_clock(self, until: datetime) -> None:
        """On a simulated clock, run the timers that are due by `until`. Only a worker has any."""

    def record(self, kind: str, data: dict[str, Any], event: Event | None) -> None:
        key = None
        if kind in (NOTIFICATION, DISMISSED) and data.get("key") is not None:
            key = self.skill.location, as_text(data["key"])
            data = {**data, "key": _notification_text(data["key"])}
        if kind == NOTIFICATION:
            if not self._rate_limit.allow(self.clock.now()):
                self._dropped_notifications += 1
                return
            data = {**data, "text": _notification_text(data.get("text", ""))}
            if key is not None and self.recorder.notifier is None:
                self._undelivered_keys.add(key)
        elif kind == DISMISSED and (key is None or not self._dismiss(key)):
            return  # A skill may dismiss on every event, and that must not fill the journal.
        record_id = None
        # An event that is delivered twice gives the same ids, so the journal can skip duplicates.
        # A timer never fires twice.
        if event is not None and not self.in_timer:
            if event is not self._last_event:
                self._last_event, self._record_counts = event, Counter()
            self._record_counts[kind] += 1
            record_id = f"{event.event_id}/{self._version}/{kind}/{self._record_counts[kind]}"
        size = self.recorder.record(self.scope, self.name, kind, data, event, record_id, key)
        self._journal_bytes += max(size, _MIN_RECORD_BYTES)

    def _dismiss(self, key: SkillKey) -> bool:
        """Withdraw the notification with this key, and return whether there was one."""
        if self.recorder.notifier is not None:
            return self.recorder.notifier.dismiss(key)
        was_open = key in self._undelivered_keys
        self._undelivered_keys.discard(key)
        return was_open

    def record_dropped_notifications(self, event: Event | None) -> None:
        """Record how many notifications were over the rate limit since the last call."""
        number, self._dropped_notifications = self._dropped_notifications, 0
        if number:
            reason = f"it sent more than {MAX_NOTIFICATIONS_PER_MINUTE} notifications in a minute"
            self.record("dropped", {"notifications": number, "reason": reason}, event)

    def wait_for_journal(self) -> None:
        """Block while the journal is behind and this skill has used its share of the queue."""
        recorder = self.recorder
        while recorder.crowded:
            if self._journal_bytes < _JOURNAL_SHARE_BYTES or recorder.closed or self.aborted:
                return
            recorder.wait(time.monotonic() + 0.05)
        self._journal_bytes = 0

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
        """Create and return the state folder or, if that fails, a temporary one."""
        if self._temporary_state is None and self.keeps_state:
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
        if self._temporary_state is None:
            self._temporary_state = Path(tempfile.mkdtemp(prefix="observers-")).resolve()
        return self._temporary_state

    def abort(self, reason: str) -> None:
        super().abort(reason)
        if self._temporary_state is not None:
            shutil.rmtree(self._temporary_state, ignore_errors=True)


class BundledObserver(SkillObserver):
    """A skill from our own package, which is the only kind that runs in the host's process."""

    _runner: Runner | None = None
    _event: Event | None = None

    def consume(self, batch: list[Event]) -> None:
        self.wait_for_journal()
        for event in batch:
            self._event = event
            with self.timing(event):
                failure = self._handle(event)
            if failure:
                self.fail(event, failure)
            self.record_dropped_notifications(event)

    def _handle(self, event: Event) -> Failure | None:
        if self._runner is None:
            # Events that are not journalled, such as a replay's, must leave no trace in a report.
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


@lru_cache(maxsize=256)
def _belongs(folder: str, project: Project) -> bool:
    try:
        return same_path(Project.find(folder, project.folders).root, project.root)
    except ValueError:
        return False


def _notification_text(text: object) -> str:
    """Redact and then truncate, because half of a secret would not be recognised."""
    clean = redact_text(as_text(text))
    if len(clean) <= MAX_NOTIFICATION_CHARS:
        return clean
    return clean[: MAX_NOTIFICATION_CHARS - 1] + "\N{HORIZONTAL ELLIPSIS}"


class _RateLimit:
    """Limits one skill's notifications in any minute."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=MAX_NOTIFICATIONS_PER_MINUTE)
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def allow(self, now: float) -> bool:
        """Return whether a notification may be sent, and count it if so."""
        with self._lock:
            if len(self._times) == MAX_NOTIFICATIONS_PER_MINUTE and abs(now - self._times[0]) < 60:
                return False
            self._times.append(now)
            return True


_rate_limits: dict[object, _RateLimit] = {}


def _shared_rate_limit(skill: Skill, project: Project) -> _RateLimit:
    """Return the skill's one limit in this process, which all projects and reloads share."""
    key = project.folders, skill.location
    return _rate_limits.get(key) or _rate_limits.setdefault(key, _RateLimit())
