"""The user's shell hooks, as the daemon runs them for one project."""

import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from observers import events
from observers.daemon.environment import for_shell_hooks
from observers.daemon.outbox import Arrival, Batch
from observers.dispatch.lane import Lane
from observers.events import Event
from observers.hooks.shell import ShellHook, read_shell_hooks, run_shell_hook
from observers.hosts import hooked
from observers.paths import Project
from observers.runtime.relay import Relay
from observers.util import files, log


class _HookRun(NamedTuple):
    hook: ShellHook
    #: Its index among the hooks of its event.
    position: int
    event: Event
    desktop: Mapping[str, str]
    batch: Batch


class ShellQueue(Lane[_HookRun]):
    """Runs shell hooks one at a time, in the order of their events and of the file."""

    batch_size = 1

    def __init__(self, project: Project, runtime: Relay) -> None:
        super().__init__("shell hooks")
        self._project, self._record_failure = project, runtime.record_hook_failure
        self._stop = threading.Event()
        self._stamp: object = None
        self._hooks: list[ShellHook] = []

    def refresh(self) -> None:
        """Read `hooks.yml` again if it has changed."""
        stamp = files.stamp(self._project.folders.hooks_file)
        if stamp != self._stamp:
            self._stamp, self._hooks = stamp, []
            for entry in read_shell_hooks(self._project):
                if isinstance(entry, ShellHook):
                    self._hooks.append(entry)
                    for note in entry.notes:
                        log.warn(f"{entry.path}: hook {entry.name}: {note}")
                else:
                    log.warn(str(entry))

    def add(self, event: Event, arrival: Arrival, batch: Batch) -> None:
        """Queue the hooks of an event or, if the gate has run them, record their failures."""
        if arrival.gate and isinstance(event, events.BeforeToolExecution):
            for position, (name, error) in enumerate(arrival.gate.failures):
                if batch.begin(event, position):
                    self._record_failure(name, event, error)
            return
        for position, hook in enumerate(each for each in self._hooks if each.kind is type(event)):
            run = _HookRun(hook, position, event, arrival.desktop, batch)
            if not self.put(run, len(repr(event))):
                self._record_failure(hook.name, event, "not run: too many wait")

    def consume(self, batch: list[_HookRun]) -> None:
        [(hook, position, event, desktop, origin)] = batch
        if not origin.begin(event, position):
            return
        env = for_shell_hooks(self._project, desktop)
        result = run_shell_hook(hook, event, self._project, env=env, stop=self._stop)
        error = str(result.error)
        if result.modifications.get("should_cancel"):
            error = f"it refused ({error}), but a shell hook cannot deny from the daemon."
            if isinstance(event, events.BeforeToolExecution):
                error += f" To let it, run: observers install {hooked(event.host)} --gate"
        elif self._stop.is_set():
            error = "it was ended when the daemon stopped"
        if not result.success:
            self._record_failure(hook.name, event, error)

    def finish(self, deadline: float) -> None:
        self.wait(deadline)
        if lost := self.discard():
            error = f"{lost:,} did not run before the daemon stopped"
            self._record_failure(self.name, None, error)
        self._stop.set()
        self.close()
        self.join(time.monotonic() + 2)
