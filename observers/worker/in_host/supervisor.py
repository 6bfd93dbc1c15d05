"""Keeping one skill's workers alive and in bounds: deadlines, back-off, rest and idleness."""

import os
import shlex
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from observers import events
from observers.config import WorkersConfig
from observers.dispatch.recorder import Recorder
from observers.events import Event
from observers.manifests.model import Skill
from observers.paths import Project
from observers.trust.choices import Access
from observers.util import files
from observers.worker import protocol
from observers.worker.in_host import proof
from observers.worker.in_host.forker import TEMPLATES
from observers.worker.in_host.member import FleetMember
from observers.worker.in_host.policy import make_policy, own_environment, template_environment
from observers.worker.in_host.process import DESCRIPTORS, WorkerFault, WorkerProcess
from observers.worker.in_host.skills import BundledObserver, SkillObserver
from observers.worker.protocol import Cancel, Confined, Done, Later, Load, Note
from observers.worker.timers import Schedule

FAULTS_BEFORE_REST = 5
LONGEST_REST = 3600
#: How many workers one skill may have in one project, for agents whose variables differ.
MAX_SLOTS = 8
_GRACE = 1.0
_CHEAP_RECORD = 0.005
_MAX_CALL_TIMERS = 10_000
_UNLOADS = (
    events.BeforeSkillUnload,
    events.AfterSkillUnload,
    events.BeforePluginDisconnect,
    events.AfterPluginDisconnect,
)
#: The id of an event that no skill sees, and that only moves a rehearsal's time.
_TICK = "\0tick"

#: Gives the environment of the agent whose event it is.
Environments = Callable[[Event], Mapping[str, str]]
#: The granted variables that are set, with their values.
Variables = tuple[tuple[str, str], ...]


def make_observer(
    skill: Skill, project: Project, recorder: Recorder, access: Access, config: WorkersConfig
) -> SkillObserver:
    """Return the observer that runs `skill`: in a worker, unless it is ours or has no code."""
    if not skill.sources:
        return SkillObserver(skill, project, recorder)
    if skill.bundled:
        return BundledObserver(skill, project, recorder)
    return WorkerObserver(skill, project, recorder, access, config)


@dataclass(eq=False)
class Slot:
    """The place of one worker, which gets the events of the agents that have these variables.

    Code keeps what it has read, so no worker may ever hold two agents' values.
    """

    variables: Variables
    worker: WorkerProcess | None = None
    timers: Schedule = field(default_factory=Schedule)
    sent_settings: dict[str, Any] = field(default_factory=dict)
    faults: int = 0
    rest_until: float = 0.0
    last_used: float = 0.0


class WorkerObserver(FleetMember):
    """A skill whose code runs in a worker, which starts at its first event.

    Events go out in batches, because a busy host leaves this thread few turns. The worker
    answers each, so a fault costs the one event in hand and the rest go to the next worker.
    """

    batch_size = 2000

    def __init__(
        self,
        skill: Skill,
        project: Project,
        recorder: Recorder,
        access: Access,
        config: WorkersConfig,
    ) -> None:
        #: Replaced and never changed in place, since other threads read it.
        self._slots: tuple[Slot, ...] = ()
        super().__init__(skill, project, recorder)
        self.access = access
        self.environments: Environments = lambda event: os.environ
        #: Told at each start why the skill's code was refused, or `None` if it was not.
        self.on_refusal: Callable[[str | None], None] = lambda reason: None
        self._config = config
        # Half of the descriptors are left to the host.
        each = DESCRIPTORS + bool(access.grants.connect)
        self.most_live = min(config.max_live, files.descriptor_limit() // 2 // each)
        TEMPLATES.hold(self)

    def after_fork(self) -> None:
        super().after_fork()
        for slot in self._slots:
            if slot.worker is not None:
                slot.worker.disown()
                slot.worker, slot.timers = None, Schedule()

    @property
    def waiting(self) -> bool:
        return any(slot.timers for slot in self._slots) or self._in_timer

    @property
    def has_worker(self) -> bool:
        return any(slot.worker for slot in self._slots)

    @property
    def places(self) -> int:
        return max(1, sum(slot.worker is not None for slot in self._slots))

    @property
    def next_call(self) -> float:
        slots = () if self._rehearsal else self._slots
        return min((slot.timers.next_due for slot in slots), default=float("inf"))

    def pass_time(self, until: datetime) -> None:
        self.put(events.AppStartup(event_id=_TICK, timestamp=until), 0, force=True)

    def consume(self, batch: list[Event]) -> None:
        if self._rehearsal is None:
            self._route(batch)
            self._call_due(self.now())
            return
        for event in batch:
            # Whatever a rehearsal's time is, its end is stamped by the clock.
            if not isinstance(event, _UNLOADS):
                self._call_due(event.timestamp.timestamp())
            self._moment = event.timestamp.timestamp()
            if event.event_id != _TICK:
                self._route([event])

    def linger(self) -> bool:
        for slot in self._slots:
            self._look_in(slot)
        if self._rehearsal is None:
            self._call_due(self.now())
        for slot in self._slots:
            if not slot.timers and time.monotonic() - slot.last_used >= self._config.idle_seconds:
                self._release(slot)
        return self.has_worker

    def release(self) -> None:
        for slot in self._slots:
            self._release(slot)

    def abort(self, reason: str) -> None:
        self.aborted = self.aborted or reason
        for slot in self._slots:
            if worker := slot.worker:
                worker.kill()
        super().abort(reason)
        self.join(time.monotonic() + _GRACE)
        TEMPLATES.release(self)

    def _route(self, batch: list[Event]) -> None:
        """Give each event to the worker of its agent. Every worker may flush at an unload."""
        if not self.access.grants.env:
            self._handle(self._slot_for(()), deque(batch))
            return
        for (variables, is_unload), group in groupby(batch, self._destination):
            pending = list(group)
            live = [slot for slot in self._slots if slot.worker] if is_unload else []
            for slot in live or [self._slot_for(variables)]:
                self._handle(slot, deque(pending))

    def _destination(self, event: Event) -> tuple[Variables, bool]:
        given = self.environments(event)
        variables = tuple((name, given[name]) for name in self.access.grants.env if name in given)
        return variables, isinstance(event, _UNLOADS) and event.session_id is None

    def _slot_for(self, variables: Variables) -> Slot:
        for slot in self._slots:
            if slot.variables == variables:
                return slot
        if len(self._slots) >= MAX_SLOTS:
            spare = min(self._slots, key=lambda slot: (bool(slot.timers), slot.last_used))
            self._release(spare, "was let go for an agent with other variables")
            self._slots = tuple(slot for slot in self._slots if slot is not spare)
        self._slots += (Slot(variables),)
        return self._slots[-1]

    def _handle(self, slot: Slot, pending: deque[Event]) -> None:
        self._look_in(slot)
        while pending and not self.aborted and time.monotonic() >= slot.rest_until:
            try:
                self._deliver(slot, pending)
            except WorkerFault as fault:
                self._replace(slot, fault, pending)
        self.drop(len(pending), self.aborted or "it is resting after repeated failures")
        self.last_used = slot.last_used = time.monotonic()

    def _release(self, slot: Slot, how: str = "was let go (`workers.max_live`)") -> None:
        """Let the worker exit by itself, so that its files are flushed, and then make sure."""
        if slot.worker is not None:
            slot.worker.hang_up()
            with suppress(WorkerFault):
                self._collect(slot, slot.worker, None, _GRACE)
            if self._rehearsal is not None:
                slot.timers = Schedule()  # Its time has simply stopped.
            self._dispose(slot, None, "ended" if self.closed else how)

    def _look_in(self, slot: Slot) -> None:
        """Record what the worker did between events, so that none is blamed for it."""
        if slot.worker is not None:
            try:
                self._collect(slot, slot.worker, None, 0)
            except WorkerFault as fault:
                self._replace(slot, fault, deque())

    def _call_due(self, until: float) -> None:
        """Make each call of `skill.later` that is due, under the deadline that an event has."""
        for slot in self._slots:
            while slot.worker and not self.aborted and (timer := slot.timers.take(until)):
                self._moment, self._in_timer = timer.due, True
                when = datetime.fromtimestamp(timer.due if self._rehearsal else time.time(), UTC)
                cause = timer.cause and replace(timer.cause, timestamp=when)
                try:
                    self.make_way()
                    self._send_settings(slot, slot.worker)
                    slot.worker.send((protocol.DUE, (timer.number, timer.due)))
                    if failure := self._call(slot, slot.worker, cause):
                        self.fail(cause, failure)
                except WorkerFault as fault:
                    self._replace(slot, fault, deque([cause] if cause else []))
                finally:
                    self._in_timer = False
                    self.last_used = slot.last_used = time.monotonic()

    def _send_settings(self, slot: Slot, worker: WorkerProcess) -> None:
        settings = self.settings
        if slot.sent_settings != settings:
            slot.sent_settings = settings
            worker.send((protocol.SETTINGS, settings))

    def _deliver(self, slot: Slot, pending: deque[Event]) -> None:
        worker = slot.worker
        if worker is None:
            with self.timing(None):
                worker = self._start(slot)
        self._send_settings(slot, worker)
        for event in pending:
            worker.send((type(event).__name__, event))
        while pending:
            self.make_way()
            with self.timing(pending[0]):
                failure = self._call(slot, worker, pending[0])
            event = pending.popleft()
            if failure:
                self.fail(event, failure)
            slot.faults = 0

    def _start(self, slot: Slot) -> WorkerProcess:
        skill = self.skill
        try:
            state = self.state_dir()
        except OSError as error:
            raise WorkerFault("StartFailed", f"it has no folder to work in: {error}") from None
        policy = make_policy(self.project, skill.path, state, self.access, self._config)
        worker = slot.worker = WorkerProcess(policy, template_environment(self.project))
        refusal = self._check_confinement(worker) or self.aborted
        if refusal:
            slot.faults = max(slot.faults, FAULTS_BEFORE_REST - 1)
            raise WorkerFault("NotConfined", refusal)
        slot.sent_settings = self.settings
        worker.send(
            Load(
                name=skill.name,
                selector=shlex.quote(skill.selector),
                folder=str(skill.path),
                hooks=skill.hook_names,
                sources=skill.sources,
                settings=slot.sent_settings,
                environment=own_environment(policy, dict(slot.variables)),
                rehearsing=self._rehearsal is not None,
            )
        )
        if failure := self._call(slot, worker, None):
            raise _LoadFailed(failure)
        return worker

    def _check_confinement(self, worker: WorkerProcess) -> str | None:
        """Wait for a new worker to confine itself. Return why it must get no code, or `None`."""
        confined = worker.ready()
        refusal = None
        if proof.needs_confinement(self.skill, self.access.grants):
            confined = proof.weaker(proof.prove(self.project, worker.template), confined)
            refusal = proof.refusal(self.skill, confined, self._config)
        self.on_refusal(proof.brief_refusal(self.skill, confined) if refusal else None)
        return refusal

    def _call(
        self, slot: Slot, worker: WorkerProcess, event: Event | None
    ) -> dict[str, Any] | None:
        """Wait out one call of the skill's code, and return its failure if it has one."""
        done = self._collect(slot, worker, event, self._config.timeout)
        if done is None:
            limit = f"{self._config.timeout:g} s"
            raise WorkerFault("Timeout", f"it timed out after {limit} (`workers.timeout`)")
        if done.unsent:
            reason = "one call made more records than the limit allows"
            self.record("dropped", {"records": done.unsent, "reason": reason}, event)
        return done.failure

    def _collect(
        self, slot: Slot, worker: WorkerProcess, event: Event | None, seconds: float
    ) -> Done | None:
        """Record what the worker sends until it is done, or for `seconds`."""
        deadline = time.monotonic() + seconds
        records, timers = protocol.MAX_CALL_RECORDS, _MAX_CALL_TIMERS
        most = worker.received + protocol.MAX_CALL_BYTES + 2 * protocol.MAX_RECORD_BYTES
        while isinstance(reply := worker.receive(deadline), Note | Later | Cancel):
            if not isinstance(reply, Note):
                slot.timers.note(reply, self.now(), event, repeat=self._in_timer or not event)
                timers -= 1
                if timers < 0 or len(slot.timers) > protocol.MAX_TIMERS:
                    raise WorkerFault("Flood", "it flooded its pipe with calls of `skill.later`")
                continue
            records -= 1
            if records < 0 or worker.received > most:
                raise WorkerFault("Flood", "it flooded its pipe with records")
            began = time.thread_time()
            if reply.kind == "failure":
                self.fail(event, reply.data)
            else:
                self.record(reply.kind, reply.data, event)
            # Redaction competes with the host for the GIL, so the skill waits for a costly one.
            if (cost := time.thread_time() - began) > _CHEAP_RECORD:
                time.sleep(max(min(4 * cost, deadline - time.monotonic()), 0))
        if isinstance(reply, Confined):
            raise WorkerFault("BadMessage", "its worker spoke out of turn")
        self._record_output(worker, event)
        return reply

    def _record_output(self, worker: WorkerProcess, event: Event | None) -> None:
        self.record_held_back(event)
        if text := worker.take_output():
            self.record("output", {"stream": "raw", "text": text}, event)

    def _dispose(self, slot: Slot, event: Event | None, how: str = "ended") -> None:
        if worker := slot.worker:
            worker.dispose()
            slot.worker = None
            self._record_output(worker, event)
            lost, slot.timers = len(slot.timers), Schedule()
            if lost:
                reason = f"its worker {how} while calls of `skill.later` were waiting"
                self.record("dropped", {"timers": lost, "reason": reason}, event)

    def _replace(self, slot: Slot, fault: WorkerFault, pending: deque[Event]) -> None:
        """Blame the event in hand, and wait before the next worker: briefly, or for a rest."""
        event = pending.popleft() if pending and not self.aborted else None
        self._dispose(slot, event)
        if self.aborted:
            return
        data = {"error": str(fault), "error_type": fault.kind}
        self.fail(event, fault.data if isinstance(fault, _LoadFailed) else data)
        slot.faults += 1
        if slot.faults < FAULTS_BEFORE_REST:
            resume = time.monotonic() + self._config.backoff_seconds * 2 ** (slot.faults - 1)
            while time.monotonic() < resume and not self.aborted:
                time.sleep(0.02)
            return
        doublings = min(slot.faults - FAULTS_BEFORE_REST, 64)
        rest = min(self._config.rest_seconds * 2**doublings, LONGEST_REST)
        slot.rest_until = time.monotonic() + rest
        said = f"it is resting for {rest:g} s after repeated failures, the last being: {fault}"
        self.fail(None, {"error": said, "error_type": "Resting"})


class _LoadFailed(WorkerFault):
    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__("LoadFailed", str(data.get("error")))
        self.data = data
