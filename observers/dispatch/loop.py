"""An event loop of our own for one async observer, so that it can block no other loop."""

from collections.abc import Awaitable
from contextlib import suppress
from typing import TYPE_CHECKING

from observers.dispatch.lane import start_thread

if TYPE_CHECKING:
    import asyncio


class Loop:
    """Starts at first use and keeps running between events, so an observer's tasks go on."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def finish(self, result: object) -> None:
        """If an observer's `result` is awaitable, wait for it, and raise what it raises."""
        if not isinstance(result, Awaitable):
            return None
        import asyncio

        if self._loop is None:
            loop = asyncio.new_event_loop()
            if not start_thread(lambda: _serve(loop), "async observer"):
                with asyncio.Runner(loop_factory=lambda: loop) as runner:
                    return _raise(runner.run(_outcome(result)))
            self._loop = loop
        return _raise(asyncio.run_coroutine_threadsafe(_outcome(result), self._loop).result())

    def stop(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None


def _raise(error: BaseException | None) -> None:
    if error is not None:
        raise error


async def _outcome(awaitable: Awaitable[object]) -> BaseException | None:
    try:
        await awaitable
    except BaseException as error:
        return error
    return None


def _serve(loop: "asyncio.AbstractEventLoop") -> None:
    import asyncio

    # Leaving the runner cancels the tasks that are left, and closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop):
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # From a task that the observer made.
                return loop.run_forever()
