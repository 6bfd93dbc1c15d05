"""One project in the daemon: its runtime, kept fresh, and the user's shell hooks."""

import os
import threading
import time
from collections.abc import Mapping

from observers import events, files, log
from observers.dispatch.lane import Lane
from observers.events import Event
from observers.hooks.shell import ShellHook, read_shell_hooks, run_shell_hook
from observers.hosts.environment import for_shell_hooks
from observers.hosts.sessions import Arrival
from observers.paths import Project
from observers.runtime import Runtime, open_runtime, record_hook_failure

# Looking for new skills may take up to a tenth of the time.
_REST_PER_RELOAD = 10
_BEGINNINGS = (events.SessionStart, events.SessionRestore, events.BeforeConversationTurn)


class Station:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.used = time.monotonic()
        self._reload_at = 0.0
        self._stamps = self._stamp()
        self._hooks = self._read_hooks()
        self.runtime = open_runtime(project)
        self._shell = _ShellLane(project, self.runtime)
        self._fresh = True

    def deliver(self, arrivals: list[Arrival]) -> None:
        """Hand events to observers and shell hooks, and wait for neither."""
        self._refresh(any(isinstance(e, _BEGINNINGS) for a in arrivals for e in a.events))
        for arrival in arrivals:
            for event in arrival.events:
                self.runtime.emit(event)
                if arrival.verdict and isinstance(event, events.BeforeToolExecution):
                    for name, error in arrival.verdict.failures:
                        record_hook_failure(self.runtime, name, event, error)
                elif arrival.desktop is not None and self._hooks:
                    hooks = [hook for hook in self._hooks if hook.kind is type(event)]
                    self._shell.add(hooks, event, arrival.desktop)
        self.used = time.monotonic()

    def is_quiet(self) -> bool:
        return not self._shell.backlog and self.runtime.flush(0.1)

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._shell.finish(deadline)
        self.runtime.close(max(deadline - time.monotonic(), 1))

    def _refresh(self, urgent: bool) -> None:
        stamps, began = self._stamp(), time.monotonic()
        if stamps != self._stamps:
            self._stamps, self._hooks, urgent = stamps, self._read_hooks(), True
        if not self._fresh and (urgent or began >= self._reload_at):
            self.runtime.reload()
            self._reload_at = began + (time.monotonic() - began) * _REST_PER_RELOAD
        self._fresh = False

    def _stamp(self) -> list[object]:
        ours = self.project.folders
        return [files.stamp(path) for path in (ours.trust_file, ours.config_file, ours.hooks_file)]

    def _read_hooks(self) -> list[ShellHook]:
        entries = read_shell_hooks(self.project)
        for entry in entries:
            if not isinstance(entry, ShellHook):
                log.warn(str(entry))
        return [entry for entry in entries if isinstance(entry, ShellHook)]


class _ShellLane(Lane[tuple[ShellHook, Event, Mapping[str, str]]]):
    """Runs shell hooks one at a time, in the order of their events and of the file."""

    batch_size = 1

    def __init__(self, project: Project, runtime: Runtime) -> None:
        super().__init__("shell hooks")
        self._project, self._runtime = project, runtime
        self._stop = threading.Event()

    def add(self, hooks: list[ShellHook], event: Event, desktop: Mapping[str, str]) -> None:
        size = len(repr(event)) if hooks else 0
        for hook in hooks:
            if not self.put((hook, event, desktop), size):
                record_hook_failure(self._runtime, hook.name, event, "not run: too many wait")

    def consume(self, batch: list[tuple[ShellHook, Event, Mapping[str, str]]]) -> None:
        [(hook, event, desktop)] = batch
        root, env = self._project.root, for_shell_hooks(self._project, desktop)
        cwd = root if os.path.isdir(root) else self._project.folders.home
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
