"""A skill's lane that has no thread of its own, and takes turns on the fleet's."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from observers.errors import format_traceback
from observers.util import log
from observers.worker.in_host.fleet import FLEET
from observers.worker.in_host.skills import CodeObserver

_once = log.Once()


class FleetMember(CodeObserver):
    """The lane counts as running from when it asks for a turn until it has no worker or event."""

    most_live: int
    last_used = 0.0

    @property
    def has_worker(self) -> bool:
        raise NotImplementedError

    @property
    def places(self) -> int:
        raise NotImplementedError

    @property
    def next_call(self) -> float:
        """When a call of `skill.later` is next due, on the monotonic clock."""
        raise NotImplementedError

    @property
    def has_events(self) -> bool:
        return bool(self.queue)

    def wake(self) -> None:
        with self._changed:
            self._running = True
            self.awake = FLEET.ask(self)  # If no thread could start, the next event tries again.

    def close(self) -> None:
        with self._changed:
            super().close()
            if self._running:
                FLEET.ask(self)

    def join(self, deadline: float) -> bool:
        self._run_here(deadline)
        return super().join(deadline)

    def take_turn(self) -> float | None:
        """Handle one batch or, if there is none, look after the worker."""
        with self._in_turn():
            worked = self._step(0)
            if not (self.has_events if self.closed else worked or self.linger()):
                self.release()
        # On the whole second, so that one waking of the fleet serves all idle workers.
        return min(self.next_call, math.floor(time.monotonic()) + 1) if self.has_worker else None

    def let_go(self) -> None:
        with self._in_turn():
            if self.has_worker:
                self.release()
                _once.warn(
                    f"More workers are wanted than the {self.most_live} that may be alive, so the "
                    "least recently used are let go until their next events. To keep more, raise "
                    "`workers.max_live` and `ulimit -n`."
                )

    def _run_here(self, deadline: float) -> None:
        FLEET.work_here(deadline)

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        self._thread = threading.get_ident()
        try:
            yield
        except Exception as error:
            log.warn(f"Internal error in {self.name}:\n{format_traceback(error)}")
        with self._changed:
            self._thread = 0
            if self._has_work():
                FLEET.ask(self)
            elif not self.has_worker:
                self._running = False
                self._changed.notify_all()
