"""What `observers try` does: send one skill a sample of each event, and time each call."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from observers.dispatch.dispatcher import Dispatcher
from observers.dispatch.recorder import Recorder
from observers.entries import Entry, Record
from observers.events import Event
from observers.runtime.survey import SkillStatus, Survey
from observers.testing.samples import STORY, sample
from observers.worker.process import WorkerProcess
from observers.worker.skills import BundledObserver, SkillObserver
from observers.worker.supervisor import WorkerObserver

#: The kinds of record that mean that a skill did not handle all that it was sent.
TROUBLE = ("failure", "dropped")


class Call(NamedTuple):
    """One sample. `ms` is `None` if no code was called."""

    event: Event
    ms: float | None
    records: list[Record]


class Trial(NamedTuple):
    #: The time to start the first worker and import the skill, if there was one and it started.
    start_ms: float | None
    calls: list[Call]
    #: What was recorded after the last call, as the worker ended.
    closing: list[Record]

    @property
    def trouble(self) -> list[Record]:
        records = [*(record for call in self.calls for record in call.records), *self.closing]
        return [record for record in records if record.kind in TROUBLE]


def run_trial(found: Survey, status: SkillStatus, kinds: Iterable[type[Event]]) -> Trial:
    """Send samples of `kinds` to an active skill, until one finds that its code cannot load.

    Nothing is journalled, and the skill's state folder is an empty one that is then removed.
    """
    entries: list[Entry] = []
    root = str(found.project.root)
    recorder = Recorder(root, None, entries.append)
    observer = _observer(found, status, recorder)
    dispatcher = Dispatcher(inline=False)
    dispatcher.record_to(recorder)
    dispatcher.connect(status.skill.hooks, observer)
    calls = []
    try:
        for kind in sorted(set(kinds), key=list(STORY).index):
            event = sample(kind, project=root)
            dispatcher.send_to(observer, event, journalled=False)
            dispatcher.flush(float("inf"))
            ms = observer.call_ms.get(event.event_id) if isinstance(observer, _Timed) else None
            calls.append(Call(event, ms, _take(entries)))
            if isinstance(observer, _Timed) and ms is None:
                break
    finally:
        dispatcher.close(time.monotonic() + 5)
    return Trial(observer.start_ms if isinstance(observer, _Timed) else None, calls, _take(entries))


class _Timed(SkillObserver):
    """Measured where the call is made, so that no queue, start or back-off counts as part of it."""

    start_ms: float | None = None
    call_ms: dict[str, float]

    def _reset(self) -> None:
        super()._reset()
        self.call_ms = {}


class _TimedWorker(_Timed, WorkerObserver):
    def state_dir(self, lasting: bool = True) -> Path:
        # Samples must not end up in what the skill has learnt from real sessions.
        return super().state_dir(lasting=False)

    def _start(self) -> WorkerProcess:
        began = time.perf_counter()
        worker = super()._start()
        self.start_ms = self.start_ms or _ms_since(began)
        return worker

    def _call(self, worker: WorkerProcess, event: Event | None) -> dict[str, Any] | None:
        began = time.perf_counter()
        try:
            return super()._call(worker, event)
        finally:
            if event is not None:
                self.call_ms[event.event_id] = _ms_since(began)


class _TimedBundled(_Timed, BundledObserver):
    def consume(self, batch: list[Event]) -> None:
        for event in batch:
            began = time.perf_counter()
            super().consume([event])
            self.call_ms[event.event_id] = _ms_since(began)


def _observer(found: Survey, status: SkillStatus, recorder: Recorder) -> SkillObserver:
    skill = status.skill
    if skill.sources and not skill.bundled:
        return _TimedWorker(skill, found.project, recorder, status.grants, found.config.workers)
    return (_TimedBundled if skill.sources else SkillObserver)(skill, found.project, recorder)


def _take(entries: list[Entry]) -> list[Record]:
    taken = entries[:]
    del entries[: len(taken)]
    return [entry for entry in taken if isinstance(entry, Record)]


def _ms_since(began: float) -> float:
    return round((time.perf_counter() - began) * 1000, 3)
