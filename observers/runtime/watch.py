"""Noticing edits and revoked trust, by polling a few files' metadata twice a second."""

import threading
import time
from collections.abc import Callable, Iterable

from observers.dispatch.lane import start_thread
from observers.errors import format_traceback
from observers.util import files, forks, log

#: The seconds between two polls. A test that waits for the watcher may set it lower.
INTERVAL = 0.5
# A file's times come from a clock that lags ours by up to a scheduler tick.
_CLOCK_LAG_NS = 20_000_000


class Watcher:
    """Calls `changed`, on a thread of its own, after one of the watched paths has changed."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._stopped = threading.Event()
        self._started = False
        forks.register(self)

    def watch(self, paths: Iterable[str], read_since_ns: int) -> None:
        """Watch `paths`. One that changed while it was being read is treated as changed."""
        window = range(read_since_ns - _CLOCK_LAG_NS, time.time_ns() + 10**9)
        stamps = {path: files.stamp(path) for path in paths}
        self._stamps = {p: () if s and s[-1] in window else s for p, s in stamps.items()}
        self._started = self._started or start_thread(self._run, "watcher")

    def sees_change(self) -> bool:
        return any(files.stamp(path) != stamp for path, stamp in self._stamps.items())

    def stop(self) -> None:
        self._stopped.set()

    def after_fork(self) -> None:
        if self._started and not self._stopped.is_set():
            self._stopped = threading.Event()
            self._started = start_thread(self._run, "watcher")

    def _run(self) -> None:
        once = log.Once()
        while not self._stopped.wait(INTERVAL):
            try:
                if self.sees_change():
                    self._changed()
            except Exception as error:
                once.warn(f"Internal error while reloading skills:\n{format_traceback(error)}")
