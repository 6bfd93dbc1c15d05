"""A bounded queue with a thread of its own, which runs only while there is work."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from observers.errors import format_traceback
from observers.util import forks, log

MAX_ITEMS = 100_000
MAX_BYTES = 128 << 20
#: Seconds without work after which a thread calls `on_idle`, and ends unless that keeps it.
LINGER = 1.0

T = TypeVar("T")


def start_thread(target: Callable[[], None], name: str) -> bool:
    """Start a thread that does not hold up exit, and return whether the system allowed one."""
    try:
        threading.Thread(target=target, name=f"observers: {name}", daemon=True).start()
    except RuntimeError:
        return False
    return True


class _Sized(Struct, Generic[T]):
    """An item that counts towards a lane's limit of bytes."""

    item: T
    size: int


def _unwrap(entry: T | _Sized[T]) -> tuple[T, int]:
    return (entry.item, entry.size) if isinstance(entry, _Sized) else (entry, 0)


class Lane(Generic[T]):
    """Hands items to `consume` in the order they were put, up to `batch_size` at a time."""

    batch_size = 256

    def __init__(self, name: str) -> None:
        self.name = name
        self.closed = False
        self.capacity = MAX_ITEMS
        self._reset()
        forks.register(self)

    def consume(self, batch: list[T]) -> None:
        raise NotImplementedError

    def on_idle(self) -> bool:
        """Return whether the idle thread should stay. Called about once in `LINGER` seconds."""
        return False

    def release(self) -> None:
        """Free the thread's resources. Called on that thread, just before it ends."""

    def after_fork(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._mutex = threading.RLock()  # Re-entrant, because a signal handler may emit.
        self._changed = threading.Condition(self._mutex)
        #: To avoid the lock of `put`, a producer may append a bare item here, which counts
        #: as no bytes. It must then call `wake` unless the lane is `awake`.
        self.queue: deque[T | _Sized[T]] = deque()
        #: Whether the thread is sure to look at the queue again.
        self.awake = False
        self._bytes = self._taken = self._finished = 0
        self._running = False
        self._thread = 0

    @property
    def backlog(self) -> int:
        with self._mutex:
            return len(self.queue) + self._taken - self._finished

    @property
    def crowded(self) -> bool:
        """Whether the backlog is so large that a producer that can wait should do so."""
        return self.backlog > MAX_ITEMS // 20 or self._bytes > MAX_BYTES // 4

    def put(self, item: T, size: int, *, force: bool = False) -> bool:
        """Queue an item of about `size` bytes, and return whether there was room."""
        with self._mutex:
            full = len(self.queue) >= self.capacity or self._bytes >= MAX_BYTES
            if self.closed or (full and not force):
                return False
            self.queue.append(_Sized(item, size))
            self._bytes += size
            if not self.awake:
                self.wake()
            return True

    def wake(self) -> None:
        """Have the thread look at the queue, and start one if there is none."""
        with self._changed:
            self.awake = True
            if self._running:
                self._changed.notify_all()
                return
            self._running = True
            if not start_thread(self._run, self.name):
                self._running = self.awake = False

    def wait(self, deadline: float) -> bool:
        """Wait until all that was put so far is consumed, and return whether it was."""
        if self._thread == threading.get_ident():
            return True  # An observer that flushes cannot wait for itself.
        if self.queue:
            self.wake()
            self._run_here(deadline)
        with self._changed:
            target = self._taken + len(self.queue)
            return self._changed.wait_for(lambda: self._finished >= target, _seconds_left(deadline))

    def close(self) -> None:
        """Accept no more items, and end the thread once the queue is empty."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def discard(self) -> int:
        """Empty the queue, and return how many items were in it."""
        return len(self.take_all())

    def take_all(self) -> list[T]:
        """Empty the queue, and return the items, which are now the caller's to account for."""
        with self._changed:
            lost = [_unwrap(self.queue.popleft())[0] for _ in range(len(self.queue))]
            self._bytes = 0
            self._taken += len(lost)
            self._finished += len(lost)
            self._changed.notify_all()
            return lost

    def join(self, deadline: float) -> bool:
        """Wait for the thread to end, and return whether it did."""
        with self._changed:
            mine = self._thread == threading.get_ident()
            return mine or self._changed.wait_for(
                lambda: not self._running, _seconds_left(deadline)
            )

    def _run(self) -> None:
        self._thread = threading.get_ident()
        while True:
            if self._consume_batch(LINGER) or (not self.closed and self.on_idle()):
                continue
            self.release()
            with self._changed:
                if not self._has_work():
                    self._running, self._thread = False, 0
                    self._changed.notify_all()
                    return

    def _run_here(self, deadline: float) -> None:
        """Work on the caller's thread, where no other can start: at exit, in Python 3.12."""
        with self._changed:
            if self._running or not self.queue:
                return
            self._running = True
        while _seconds_left(deadline) and self._consume_batch(0):
            pass
        self.release()
        self._running = self.awake = False

    def _has_work(self) -> bool:
        # A producer appends and then reads the flag, so we clear the flag and then read the queue.
        self.awake = False
        self.awake = bool(self.queue)
        return self.awake

    def _consume_batch(self, timeout: float) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._has_work() or self.closed, timeout)
            batch: list[T] = []
            weight = 0
            while self.queue and len(batch) < self.batch_size and weight < MAX_BYTES // 32:
                item, size = _unwrap(self.queue.popleft())
                batch.append(item)
                weight += size
            self._bytes -= weight
            self._taken += len(batch)
        if not batch:
            return False
        try:
            self.consume(batch)
        except Exception as error:
            log.warn(f"Internal error in {self.name}:\n{format_traceback(error)}")
        with self._changed:
            self._finished += len(batch)
            self._changed.notify_all()
        return True


def _seconds_left(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)
