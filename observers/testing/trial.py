"""What `observers try` does: send one skill a sample of each event, and time each call."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from observers.dispatch.dispatcher import Dispatcher
from observers.dispatch.recorder import Recorder
from observers.events import Event
from observers.journal.entries import Entry, Record
from observers.runtime.survey import SkillStatus, Survey
from observers.testing.samples import STORY, sample
from observers.worker.skills import CodeObserver
from observers.worker.supervisor import make_observer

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
    skill = status.skill
    observer = make_observer(skill, found.project, recorder, status.grants, found.config.workers)
    timings: dict[str | None, float] = {}
    if isinstance(observer, CodeObserver):
        # Samples must not end up in what the skill has learnt from real sessions.
        observer.keeps_state, observer.timings = False, timings
    dispatcher = Dispatcher(inline=False)
    dispatcher.record_to(recorder)
    dispatcher.connect(skill.hooks, observer)
    calls = []
    try:
        for kind in sorted(set(kinds), key=list(STORY).index):
            event = sample(kind, project=root)
            dispatcher.send_to(observer, event, journalled=False)
            dispatcher.flush(float("inf"))
            calls.append(Call(event, _ms(timings.get(event.event_id)), _take(entries)))
            if skill.sources and event.event_id not in timings:
                break
    finally:
        dispatcher.close(time.monotonic() + 5)
    started = any(call.ms is not None for call in calls)
    return Trial(_ms(timings.get(None)) if started else None, calls, _take(entries))


def _take(entries: list[Entry]) -> list[Record]:
    taken = entries[:]
    del entries[: len(taken)]
    return [entry for entry in taken if isinstance(entry, Record)]


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1000, 3)
