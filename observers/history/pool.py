"""A process pool that yields results in order, and holds few of them in memory at a time."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from observers.errors import ObserversError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
#: One process stores what these prepare, and it cannot keep up with more.
_MAX_WORKERS = 3
#: In a child process, the function to call for each job.
_work: Callable[[Any], Any]


@contextmanager
def results(
    work: Callable[[_Job], _Result], jobs: Sequence[_Job], parallel: bool, command: str
) -> Iterator[Iterator[_Result]]:
    """Run `work` on `jobs`, and give the results. This forks, so open no database before it."""
    workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    if not parallel or workers == 1 or not hasattr(os, "fork"):
        yield map(work, jobs)
        return
    # A job and its result are many objects and no cycles. What is inherited stays shared if the
    # collector leaves it untouched.
    gc.freeze()
    gc.set_threshold(100_000)
    # A spawned Python would first look for modules in the working directory, a project's.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, initializer=_init_worker, initargs=(work,))
    # Jobs queued ahead keep workers busy while the caller waits for the disk. A worker uses as much
    # memory as two results.
    ahead = 12 - 2 * workers
    waiting: deque[Future[_Result]] = deque()

    def in_order() -> Iterator[_Result]:
        for number in range(ahead, ahead + len(jobs)):
            result = waiting.popleft().result()
            waiting.extend(pool.submit(_run_job, job) for job in jobs[number : number + 1])
            yield result

    try:
        # Python swallows a KeyboardInterrupt that comes during a fork, so block SIGINT meanwhile.
        # The children keep it blocked.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            waiting.extend(pool.submit(_run_job, job) for job in jobs[:ahead])
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        yield in_order()
    except BrokenProcessPool:
        cause = f"A process of `observers {command}` was killed, perhaps for want of memory."
        raise ObserversError(f"{cause} Run `observers {command}` again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _init_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    os.nice(5)  # Or results pile up behind the one process that takes them.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run_job(job: object) -> Any:
    return _work(job)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
