"""One project in the daemon: its runtime, kept fresh, and the user's shell hooks."""

import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from observers import events
from observers.daemon.environment import for_shell_hooks, working_folder
from observers.daemon.outbox import Arrival, Batch
from observers.dispatch.lane import Lane
from observers.events import Event
from observers.hooks.shell import ShellHook, read_shell_hooks, run_shell_hook
from observers.manifests.discover import skill_folders
from observers.manifests.model import SCOPES
from observers.paths import Project
from observers.runtime import Runtime, open_runtime, record_hook_failure, survey_of
from observers.util import files, log

# Some changes show in no stamp, such as a skill's first `runtime_hooks` line. A search for those
# comes with each turn, and between turns takes a hundredth of the time at most.
_REST_PER_RELOAD = 100
_BEGINNINGS = (events.SessionStart, events.SessionRestore, events.BeforeConversationTurn)


class Station:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.used = time.monotonic()
        self._reload_at = 0.0
        ours = project.folders
        self._paths: list[str | Path] = [ours.trust_file, ours.config_file]
        self._paths += [folder for scope in SCOPES for folder in skill_folders(scope, project)]
        self._stamps: list[object] | None = None
        self._hooks_stamp = files.stamp(ours.hooks_file)
        self._hooks = self._read_hooks()
        self.runtime = open_runtime(project)
        self._shell = _ShellLane(project, self.runtime)

    def deliver(self, batch: Batch, arrivals: list[Arrival]) -> None:
        """Hand events to observers and shell hooks, and wait for neither."""
        self._refresh(any(isinstance(e, _BEGINNINGS) for a in arrivals for e in a.events))
        for arrival in arrivals:
            for event in arrival.events:
                self.runtime.emit(event)
                if arrival.verdict and isinstance(event, events.BeforeToolExecution):
                    for position, (name, error) in enumerate(arrival.verdict.failures):
                        if batch.begin(event, position):
                            record_hook_failure(self.runtime, name, event, error)
                else:
                    hooks = (hook for hook in self._hooks if hook.kind is type(event))
                    for position, hook in enumerate(hooks):
                        self._shell.add(_Job(hook, position, event, arrival.desktop, batch))
        self.used = time.monotonic()

    def wait(self, deadline: float) -> None:
        """Wait for observers until the deadline, and for shell hooks, which have their own."""
        self.runtime.flush(max(deadline - time.monotonic(), 0))
        self._shell.wait(float("inf"))

    def is_quiet(self) -> bool:
        return not self._shell.backlog and self.runtime.flush(0.1)

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._shell.finish(deadline)
        self.runtime.close(max(deadline - time.monotonic(), 1))

    def _refresh(self, urgent: bool) -> None:
        if (stamp := files.stamp(self.project.folders.hooks_file)) != self._hooks_stamp:
            self._hooks_stamp, self._hooks = stamp, self._read_hooks()
        began, skills = time.monotonic(), [s.skill for s in survey_of(self.runtime).statuses]
        watched = [path for skill in skills if not skill.bundled for path in skill.watched]
        before, self._stamps = self._stamps, [*map(files.stamp, [*self._paths, *watched])]
        if before is not None and (urgent or before != self._stamps or began >= self._reload_at):
            self.runtime.reload()
            self._reload_at = began + (time.monotonic() - began) * _REST_PER_RELOAD

    def _read_hooks(self) -> list[ShellHook]:
        entries = read_shell_hooks(self.project)
        for entry in entries:
            if not isinstance(entry, ShellHook):
                log.warn(str(entry))
        return [entry for entry in entries if isinstance(entry, ShellHook)]


class _Job(NamedTuple):
    hook: ShellHook
    #: Among the hooks of its event.
    position: int
    event: Event
    desktop: Mapping[str, str]
    batch: Batch


class _ShellLane(Lane[_Job]):
    """Runs shell hooks one at a time, in the order of their events and of the file."""

    batch_size = 1

    def __init__(self, project: Project, runtime: Runtime) -> None:
        super().__init__("shell hooks")
        self._project, self._runtime = project, runtime
        self._stop = threading.Event()

    def add(self, job: _Job) -> None:
        if not self.put(job, len(repr(job.event))):
            record_hook_failure(self._runtime, job.hook.name, job.event, "not run: too many wait")

    def consume(self, batch: list[_Job]) -> None:
        [(hook, position, event, desktop, origin)] = batch
        if not origin.begin(event, position):
            return
        cwd, env = working_folder(self._project), for_shell_hooks(self._project, desktop)
        result = run_shell_hook(hook, event, cwd=cwd, env=env, stop=self._stop)
        error = str(result.error)
        if result.modifications.get("should_cancel"):
            error = f"it refused ({error}), but a shell hook cannot deny from the daemon."
            if isinstance(event, events.BeforeToolExecution):
                error += f" To let it, run: observers install {event.host} --gate"
        elif self._stop.is_set():
            error = "it was ended when the daemon stopped"
        if not result.success:
            record_hook_failure(self._runtime, hook.name, event, error)

    def finish(self, deadline: float) -> None:
        self.wait(deadline)
        if lost := self.discard():
            error = f"{lost:,} did not run before the daemon stopped"
            record_hook_failure(self._runtime, self.name, None, error)
        self._stop.set()
        self.close()
        self.join(time.monotonic() + 2)
