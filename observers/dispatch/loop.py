"""An event loop on a thread of its own, for async observers and hooks that sync code calls."""

from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from observers.dispatch.lane import start_thread

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

# A forked child must not garbage-collect these, because its parent still uses their descriptors.
_running: set["asyncio.AbstractEventLoop"] = set()


class Loop:
    """Starts at first use and keeps running between calls, so background tasks continue."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def submit(self, coroutine: Coroutine[Any, Any, Any]) -> "Future[Any]":
        """Start `coroutine` on the loop or, where no thread can start, run it here."""
        import asyncio
        from concurrent.futures import Future

        if self._loop is None:
            loop = asyncio.new_event_loop()
            if not start_thread(lambda: _serve(loop), "event loop"):
                finished: Future[Any] = Future()
                with asyncio.Runner(loop_factory=lambda: loop) as runner:
                    finished.set_result(runner.run(coroutine))
                return finished
            self._loop = loop
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def finish(self, result: object) -> None:
        """If an observer's `result` is awaitable, wait for it, and raise what it raises."""
        if isinstance(result, Awaitable):
            error = self.submit(outcome(_without_value(result))).result()
            if error is not None:
                raise error

    def stop(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None


async def outcome(awaitable: Awaitable[Any]) -> Any:
    """Return what `awaitable` returns or raises."""
    try:
        return await awaitable
    except GeneratorExit:
        raise
    except BaseException as error:  # A `SystemExit` that left a task would stop the whole loop.
        return error


async def _without_value(awaitable: Awaitable[object]) -> None:
    await awaitable


def _serve(loop: "asyncio.AbstractEventLoop") -> None:
    import asyncio

    _running.add(loop)
    # Leaving the runner cancels the tasks that are left, and closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop):
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # From a task that a user's code made.
                loop.run_forever()
                break
    _running.discard(loop)
