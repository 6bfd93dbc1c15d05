"""Waiting for async code from sync code, and for blocking code from async code."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from typing import Any, TypeVar

from observers.dispatch.loop import Loop, outcome
from observers.hooks.types import HookContext, HookResult

T = TypeVar("T")

#: Guards every short change to shared state in this package. Hooks never run under it.
LOCK = threading.RLock()

# One loop for each caller that is waiting, so that a hook which blocks its loop, or calls
# `check` itself, holds up no other. A host with one thread always gets the same loop.
_idle_loops: list[Loop] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
    os.register_at_fork(after_in_child=_idle_loops.clear)


class BlockingHook(ABC):
    """A hook function that blocks. It has a sync and an async form, and its own timeout."""

    @abstractmethod
    def __call__(self, context: HookContext, stop: threading.Event | None = None) -> HookResult:
        """Block until done, or until `stop` is set."""

    async def acall(self, context: HookContext) -> HookResult:
        """Do the same without blocking the running loop."""
        stop = threading.Event()
        try:
            return await _in_thread(lambda: self(context, stop))
        finally:
            stop.set()


async def with_timeout(timeout: float | None, awaitable: Awaitable[Any]) -> Any:
    """Return what `awaitable` returns or raises, or a `TimeoutError` after `timeout` seconds."""
    import asyncio

    # Unlike `wait_for`, this does not wait for a hook that ignores its cancellation.
    task = asyncio.ensure_future(outcome(awaitable))
    try:
        done, _ = await asyncio.wait([task], timeout=timeout)
    finally:
        task.cancel()
        task.add_done_callback(lambda _: _discard(awaitable))
    return task.result() if done else _timeout_error(timeout)


def block_on(timeout: float | None, awaitable: Awaitable[Any]) -> Any:
    """Do as `with_timeout` from sync code, on a loop of ours: the caller's own may be running."""
    with LOCK:
        loop = _idle_loops.pop() if _idle_loops else Loop()
    finished, outcomes = threading.Event(), []

    async def run() -> None:
        outcomes.append(await outcome(awaitable))
        _idle_loops.append(loop)
        finished.set()

    future = loop.submit(run())
    try:
        return outcomes[0] if finished.wait(timeout) else _timeout_error(timeout)
    finally:
        if not finished.is_set():
            future.cancel()


def _timeout_error(timeout: float | None) -> TimeoutError:
    return TimeoutError(f"timed out after {timeout:g} s")


def _discard(awaitable: Awaitable[Any]) -> None:
    """Close a coroutine that was cancelled before it began, which Python would warn about."""
    if close := getattr(awaitable, "close", None):
        close()


async def _in_thread(function: Callable[[], T]) -> T:
    """Call `function` in a new thread, to leave the loop's default executor to the host."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    executor = ThreadPoolExecutor(1, "observers-hook")
    try:
        return await asyncio.wrap_future(executor.submit(copy_context().run, function))
    finally:
        executor.shutdown(wait=False)
