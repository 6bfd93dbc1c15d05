"""What `observers try` does: find one skill, send it events, and time each call."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from observers import events
from observers.dispatch.dispatcher import Dispatcher
from observers.dispatch.recorder import Recorder
from observers.errors import ObserversError
from observers.events import Event
from observers.hosts import HOSTS
from observers.journal import reader
from observers.journal.entries import Entry, Record
from observers.manifests.code import with_code
from observers.manifests.discover import MANIFEST_NAMES
from observers.manifests.model import Skill
from observers.paths import Project, real
from observers.redact import redact
from observers.report.selection import select
from observers.runtime.loaded import make_observer
from observers.runtime.survey import SkillStatus, Survey, fitting, survey
from observers.testing.recorded import recorded_events, with_costs
from observers.testing.samples import STORY, sample
from observers.testing.withheld import WITHHELD, mark_withheld, withhold
from observers.trust.choices import Access
from observers.trust.store import Grants
from observers.worker.context import MAX_LATER_SECONDS
from observers.worker.in_host.timers import SimulatedClock
from observers.worker.store import Store

#: The kinds of record that mean that a skill did not handle all that it was sent.
TROUBLE = ("failure", "dropped")


class TrialCall(NamedTuple):
    """One event, and what was recorded since the one before. `ms` is `None` if no code ran."""

    event: Event
    ms: float | None
    records: list[Record]


class Trial(NamedTuple):
    #: The time to start the first worker and import the skill, if there was one and it started.
    start_ms: float | None
    #: How many events were sent.
    sent: int
    calls: list[TrialCall]
    #: What calls of `skill.later` recorded after the last event.
    later: list[Record]
    #: What was recorded as the worker ended.
    closing: list[Record]
    #: What the skill's store held before its worker ended.
    store: dict[str, Any]

    @property
    def records(self) -> list[Record]:
        return [*(each for call in self.calls for each in call.records), *self.later, *self.closing]

    @property
    def trouble(self) -> list[Record]:
        return [record for record in self.records if record.kind in TROUBLE]

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record.kind == "failure"]

    @property
    def withheld(self) -> Counter[str]:
        """How many calls were cut short at each action that the trial did not permit."""
        return Counter(record.data["action"] for record in self.records if record.kind == WITHHELD)


def samples(found: Survey, skill: Skill, kinds: Iterable[type[Event]]) -> Iterator[Event]:
    """Yield a sample of each kind, in the order in which a host would."""
    for kind in sorted(set(kinds), key=list(STORY).index):
        yield _invoking(skill, sample(kind, project=str(found.project.root)))


def recorded(found: Survey, skill: Skill, kinds: Collection[type[Event]], host: str) -> list[Event]:
    """Return the events of `kinds` in an agent's recorded session, which begins now."""
    now = datetime.now(UTC)
    session = recorded_events(host, kinds, found.project.root, now, found.config.prices)
    return [_invoking(skill, event) for event in session]


def recorded_and_samples(
    found: Survey, skill: Skill, kinds: Collection[type[Event]], host: str
) -> list[Event]:
    """Return an agent's recorded events, and then a sample of each kind that is not among them."""
    session = recorded(found, skill, kinds, host)
    rest = samples(found, skill, set(kinds) - {type(event) for event in session})
    if not session:
        return list(rest)
    return [*session, *(replace(event, timestamp=session[-1].timestamp) for event in rest)]


def _invoking(skill: Skill, event: Event) -> Event:
    """Make a `SkillInvoked` name the skill that is tried."""
    if not isinstance(event, events.SkillInvoked):
        return event
    return replace(event, name=skill.name, scope=skill.scope, path=str(skill.path))


def past(
    found: Survey, kinds: Iterable[type[Event]], since: datetime, project: str | None
) -> Iterator[Event]:
    """Yield the journal's events of `kinds`, oldest first, with costs where they had none."""
    wanted = set(kinds)
    names = tuple(kind.__name__ for kind in wanted | {events.AfterModelCall})
    query = replace(select(found.project.folders, project=project, since=since), events=names)
    entries = reader.read_entries(found.project.folders.journal_file, query)
    stream = (entry for entry, _ in entries if isinstance(entry, Event))
    return with_costs(stream, wanted, found.config.prices)


def try_each_host(
    found: Survey,
    skill: Skill,
    kinds: Collection[type[Event]],
    access: Access,
    settings: dict[str, Any],
) -> dict[str, Trial]:
    """Send each agent's recorded events to a new worker, as far as the first failure."""
    # A skill that posts each event somewhere must not post dozens that never happened.
    limited = replace(access, grants=withhold(access.grants))
    sessions = {host: recorded(found, skill, kinds, host) for host in HOSTS}
    return {
        host: run_trial(found, skill, sent, limited, settings, access.grants, stop_at_failure=True)
        for host, sent in sessions.items()
        if sent
    }


def run_trial(
    found: Survey,
    skill: Skill,
    sent: Iterable[Event],
    access: Access,
    settings: dict[str, Any],
    real_grants: Grants,
    *,
    is_past: bool = False,
    stop_at_failure: bool = False,
) -> Trial:
    """Send events to an active skill, until one finds that its code cannot load.

    Time follows the events, and then runs on for an hour. Of the past, only the calls that
    recorded something are kept, and time stops at the present. Nothing is journalled or
    delivered, and the skill's state folder is an empty one that is then removed.
    What `access` refuses and `real_grants` allow is no failure.
    """
    entries: list[Entry] = []
    recorder = Recorder(str(found.project.root), None, entries.append)
    clock = SimulatedClock()
    observer = make_observer(skill, found.project, recorder, clock, access, found.config.workers)
    observer.configure(settings)
    timings: dict[str | None, float] = {}
    # A trial must not change what the skill has stored from real sessions.
    observer.keeps_state, observer.timings = False, timings
    dispatcher = Dispatcher(inline=False)
    dispatcher.record_to(recorder)
    dispatcher.connect(skill.hooks, observer)
    calls, number, started, kept = [], 0, False, {}
    end = now = datetime.now(UTC)

    def take_records() -> list[Record]:
        taken = entries[:]
        del entries[: len(taken)]
        return [mark_withheld(entry, real_grants) for entry in taken if isinstance(entry, Record)]

    try:
        for event in sent:
            dispatcher.send_to(observer, event, journalled=False)
            dispatcher.flush(float("inf"))
            number += 1
            call = TrialCall(event, _ms(timings.pop(event.event_id, None)), take_records())
            if call.records or not is_past:
                calls.append(call)
            if skill.sources and call.ms is None and not (is_past and started):
                break
            started, end = call.ms is not None or started, event.timestamp
            if stop_at_failure and any(record.kind == "failure" for record in call.records):
                break
        if started:
            end += timedelta(seconds=MAX_LATER_SECONDS)
            observer.advance_clock(min(end, now) if is_past else end)
            dispatcher.flush(float("inf"))
            # A damaged store is reported when the skill itself next uses it.
            with suppress(ObserversError):
                kept = redact(Store(observer.state_dir, skill.name, clock.now).copy())
        later = take_records()
    finally:
        dispatcher.close(time.monotonic() + 5)
    start_ms = _ms(timings.get(None)) if started else None
    return Trial(start_ms, number, calls, later, take_records(), kept)


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1000, 3)


def find_to_try(project: Project, selector: str) -> tuple[Survey, SkillStatus]:
    """Return the skill of that name, or the one at that path.

    Naming a path is consent to run the code there, unless its project is denied or the skill is
    disabled. Code that is not approved gets no grants and no settings.
    """
    found = survey(project)
    if fitting(selector, found.statuses) or not os.path.exists(selector):
        return found, found.find(selector)
    folder = Path(os.path.abspath(selector))
    folder = folder.parent if folder.name.lower() in MANIFEST_NAMES else folder
    if all(status.skill.path != real(folder) for status in found.statuses):
        found = survey(project, (), {folder: "project"})
        if not any(status.skill.path == real(folder) for status in found.statuses):
            folder = _only_skill_in(folder, found)
    status = found.find(str(real(folder)))
    if status.state not in ("untrusted", "changed"):
        return found, status
    [skill] = with_code([status.skill])
    if not skill.valid:
        raise ObserversError(skill.first_error)
    nothing = Access(denied=status.access.denied)
    nobody = status.identity._replace(shared="", own="")
    return found, replace(status, skill=skill, state="active", access=nothing, identity=nobody)


def _only_skill_in(folder: Path, found: Survey) -> Path:
    inside = [status.skill.path for status in found.statuses]
    if not inside:
        raise ObserversError(f"{folder} has no SKILL.md that declares `runtime_hooks`.")
    if len(inside) > 1:
        listed = "".join(f"\n  {path}" for path in inside)
        raise ObserversError(f"{folder} holds several skills. Name one:{listed}")
    return inside[0]
