"""Keeping one skill's worker alive and in bounds: deadlines, back-off, rest and idleness."""

import shlex
import tempfile
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args

from msgspec.structs import replace

from observers import events
from observers.config import Confinement, WorkersConfig
from observers.dispatch.recorder import Recorder
from observers.events import Event
from observers.manifests.model import Skill
from observers.paths import Project, real
from observers.trust.store import Grants
from observers.util import descriptors
from observers.worker import protocol
from observers.worker.forker import TEMPLATES
from observers.worker.member import FleetMember
from observers.worker.policy import make_policy, own_environment, template_environment
from observers.worker.process import DESCRIPTORS, WorkerFault, WorkerProcess
from observers.worker.protocol import Cancel, Done, Later, Load, Note, Ready
from observers.worker.skills import BundledObserver, SkillObserver
from observers.worker.timers import Schedule

FAULTS_BEFORE_REST = 5
LONGEST_REST = 3600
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


def make_observer(
    skill: Skill, project: Project, recorder: Recorder, grants: Grants, config: WorkersConfig
) -> SkillObserver:
    """Return the observer that runs `skill`: in a worker, unless it is ours or has no code."""
    if not skill.sources:
        return SkillObserver(skill, project, recorder)
    if skill.bundled:
        return BundledObserver(skill, project, recorder)
    return WorkerObserver(skill, project, recorder, grants, config)


def probe(project: Project) -> Ready:
    """Start a worker with no skill, to learn how far this system really confines one."""
    with tempfile.TemporaryDirectory(prefix="observers-") as name:
        folder = real(name)
        policy = make_policy(project, folder, folder, Grants(), WorkersConfig())
        TEMPLATES.hold(probe)
        try:
            worker = WorkerProcess(policy, template_environment(project))
            try:
                return worker.ready()
            finally:
                worker.dispose()
        except WorkerFault as fault:
            return Ready("process", [str(fault)])
        finally:
            TEMPLATES.release(probe)


def shortfall(ready: Ready, config: WorkersConfig) -> str | None:
    """Say why code may not run under this confinement, or `None` if it may."""
    levels = get_args(Confinement)
    if levels.index(ready.level) >= levels.index(config.min_confinement):
        return None
    return (
        f"its code is not run: `workers.min_confinement` asks for {config.min_confinement}, "
        f"and this system gives {ready.level}: {'; '.join(ready.gaps)}"
    )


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
        grants: Grants,
        config: WorkersConfig,
    ) -> None:
        self._worker: WorkerProcess | None = None
        super().__init__(skill, project, recorder)
        self.grants = grants
        self._config = config
        self._faults = 0
        self._rest_until = 0.0
        self._timers = Schedule()
        self._sent_settings = self.settings
        # Half of the descriptors are left to the host.
        self.most_live = min(config.max_live, descriptors.limit() // 2 // DESCRIPTORS)
        TEMPLATES.hold(self)

    def after_fork(self) -> None:
        super().after_fork()
        if self._worker is not None:
            self._worker.disown()
            self._worker, self._timers = None, Schedule()

    @property
    def waiting(self) -> bool:
        return bool(self._timers) or self._in_timer

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    @property
    def next_call(self) -> float:
        return float("inf") if self._rehearsal else self._timers.next_due

    def pass_time(self, until: datetime) -> None:
        self.put(events.AppStartup(event_id=_TICK, timestamp=until), 0, force=True)

    def consume(self, batch: list[Event]) -> None:
        if self._rehearsal is None:
            self._handle(deque(batch))
            self._call_due(self.now())
            return
        for event in batch:
            # Whatever a rehearsal's time is, its end is stamped by the clock.
            if not isinstance(event, _UNLOADS):
                self._call_due(event.timestamp.timestamp())
            self._moment = event.timestamp.timestamp()
            if event.event_id != _TICK:
                self._handle(deque([event]))

    def _handle(self, pending: deque[Event]) -> None:
        self._look_in()
        while pending and not self.aborted and time.monotonic() >= self._rest_until:
            try:
                self._deliver(pending)
            except WorkerFault as fault:
                self._replace(fault, pending)
        self.drop(len(pending), self.aborted or "it is resting after repeated failures")
        self.last_used = time.monotonic()

    def linger(self) -> bool:
        self._look_in()
        if self._rehearsal is None:
            self._call_due(self.now())
        idle = time.monotonic() - self.last_used
        return self._worker is not None and (self.waiting or idle < self._config.idle_seconds)

    def release(self) -> None:
        """Let the worker exit by itself, so that its files are flushed, and then make sure."""
        if self._worker is not None:
            self._worker.hang_up()
            with suppress(WorkerFault):
                self._collect(self._worker, None, _GRACE)
            if self._rehearsal is not None:
                self._timers = Schedule()  # Its time has simply stopped.
            self._dispose(None, "ended" if self.closed else "was let go (`workers.max_live`)")

    def abort(self, reason: str) -> None:
        self.aborted = self.aborted or reason
        if worker := self._worker:
            worker.kill()
        super().abort(reason)
        self.join(time.monotonic() + _GRACE)
        TEMPLATES.release(self)

    def _look_in(self) -> None:
        """Record what the worker did between events, so that none is blamed for it."""
        if self._worker is not None:
            try:
                self._collect(self._worker, None, 0)
            except WorkerFault as fault:
                self._replace(fault, deque())

    def _call_due(self, until: float) -> None:
        """Make each call of `skill.later` that is due, under the deadline that an event has."""
        while (worker := self._worker) and not self.aborted and (timer := self._timers.take(until)):
            self._moment, self._in_timer = timer.due, True
            when = datetime.fromtimestamp(timer.due if self._rehearsal else time.time(), UTC)
            cause = timer.cause and replace(timer.cause, timestamp=when)
            try:
                self.make_way()
                self._send_settings(worker)
                worker.send((protocol.DUE, (timer.number, timer.due)))
                if failure := self._call(worker, cause):
                    self.fail(cause, failure)
            except WorkerFault as fault:
                self._replace(fault, deque([cause] if cause else []))
            finally:
                self._in_timer = False
                self.last_used = time.monotonic()

    def _send_settings(self, worker: WorkerProcess) -> None:
        if self._sent_settings != (settings := self.settings):
            self._sent_settings = settings
            worker.send((protocol.SETTINGS, settings))

    def _deliver(self, pending: deque[Event]) -> None:
        if (worker := self._worker) is None:
            with self.timing(None):
                worker = self._start()
        self._send_settings(worker)
        for event in pending:
            worker.send((type(event).__name__, event))
        while pending:
            self.make_way()
            with self.timing(pending[0]):
                failure = self._call(worker, pending[0])
            event = pending.popleft()
            if failure:
                self.fail(event, failure)
            self._faults = 0

    def _start(self) -> WorkerProcess:
        skill = self.skill
        try:
            state = self.state_dir()
        except OSError as error:
            raise WorkerFault("StartFailed", f"it has no folder to work in: {error}") from None
        policy = make_policy(self.project, skill.path, state, self.grants, self._config)
        worker = self._worker = WorkerProcess(policy, template_environment(self.project))
        if refusal := shortfall(worker.ready(), self._config) or self.aborted:
            self._faults = max(self._faults, FAULTS_BEFORE_REST - 1)
            raise WorkerFault("NotConfined", refusal)
        self._sent_settings = self.settings
        worker.send(
            Load(
                name=skill.name,
                selector=shlex.quote(skill.selector),
                folder=str(skill.path),
                hooks=skill.hook_names,
                sources=skill.sources,
                settings=self._sent_settings,
                environment=own_environment(state, self.grants),
                rehearsing=self._rehearsal is not None,
            )
        )
        if failure := self._call(worker, None):
            raise _LoadFailed(failure)
        return worker

    def _call(self, worker: WorkerProcess, event: Event | None) -> dict[str, Any] | None:
        """Wait out one call of the skill's code, and return its failure if it has one."""
        done = self._collect(worker, event, self._config.timeout)
        if done is None:
            limit = f"{self._config.timeout:g} s"
            raise WorkerFault("Timeout", f"it timed out after {limit} (`workers.timeout`)")
        if done.unsent:
            reason = "one call made more records than the limit allows"
            self.record("dropped", {"records": done.unsent, "reason": reason}, event)
        return done.failure

    def _collect(self, worker: WorkerProcess, event: Event | None, seconds: float) -> Done | None:
        """Record what the worker sends until it is done, or for `seconds`."""
        deadline = time.monotonic() + seconds
        records, timers = protocol.MAX_CALL_RECORDS, _MAX_CALL_TIMERS
        most = worker.received + protocol.MAX_CALL_BYTES + 2 * protocol.MAX_RECORD_BYTES
        while isinstance(reply := worker.receive(deadline), Note | Later | Cancel):
            if not isinstance(reply, Note):
                self._timers.note(reply, self.now(), event, repeat=self._in_timer or not event)
                timers -= 1
                if timers < 0 or len(self._timers) > protocol.MAX_TIMERS:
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
        if isinstance(reply, Ready):
            raise WorkerFault("BadMessage", "its worker spoke out of turn")
        self._record_output(worker, event)
        return reply

    def _record_output(self, worker: WorkerProcess, event: Event | None) -> None:
        self.record_held_back(event)
        if text := worker.take_output():
            self.record("output", {"stream": "raw", "text": text}, event)

    def _dispose(self, event: Event | None, how: str = "ended") -> None:
        if worker := self._worker:
            worker.dispose()
            self._worker = None
            self._record_output(worker, event)
            lost, self._timers = len(self._timers), Schedule()
            if lost:
                reason = f"its worker {how} while calls of `skill.later` were waiting"
                self.record("dropped", {"timers": lost, "reason": reason}, event)

    def _replace(self, fault: WorkerFault, pending: deque[Event]) -> None:
        """Blame the event in hand, and wait before the next worker: briefly, or for a rest."""
        event = pending.popleft() if pending and not self.aborted else None
        self._dispose(event)
        if self.aborted:
            return
        data = {"error": str(fault), "error_type": fault.kind}
        self.fail(event, fault.data if isinstance(fault, _LoadFailed) else data)
        self._faults += 1
        if self._faults < FAULTS_BEFORE_REST:
            resume = time.monotonic() + self._config.backoff_seconds * 2 ** (self._faults - 1)
            while time.monotonic() < resume and not self.aborted:
                time.sleep(0.02)
            return
        doublings = min(self._faults - FAULTS_BEFORE_REST, 64)
        rest = min(self._config.rest_seconds * 2**doublings, LONGEST_REST)
        self._rest_until = time.monotonic() + rest
        said = f"it is resting for {rest:g} s after repeated failures, the last being: {fault}"
        self.fail(None, {"error": said, "error_type": "Resting"})


class _LoadFailed(WorkerFault):
    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__("LoadFailed", str(data.get("error")))
        self.data = data
