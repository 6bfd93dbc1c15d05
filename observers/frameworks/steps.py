"""Adapters are written once for sync and async frameworks, as generators of events.

A generator yields each event whose host hooks must run, and is sent their decision. The two
drivers here run the hooks, and keep our own exceptions from reaching the framework.
"""

from collections.abc import Generator
from contextlib import suppress
from typing import TypeAlias

from observers.errors import Denied, describe, format_traceback
from observers.events import Event
from observers.hooks import Decision, HooksManager
from observers.util import log

#: `None` is sent in place of a decision when the host was interrupted while the hooks ran.
Steps: TypeAlias = Generator[Event, Decision | None, None]

_once = log.Once()


class Refused(Denied):
    """A denial that an adapter raises itself: the one exception that the drivers let through."""


class Abandoned(Exception):
    """Ends the steps at a start whose hooks never finished, so that nothing is left to complete."""


def drive(hooks: HooksManager, steps: Steps) -> None:
    event = _next(steps, None)
    while event is not None:
        try:
            decision = hooks.decide(event)
        except BaseException:
            finish(steps)
            raise
        event = _next(steps, decision)


async def adrive(hooks: HooksManager, steps: Steps) -> None:
    event = _next(steps, None)
    while event is not None:
        try:
            decision = await hooks.adecide(event)
        except BaseException:
            finish(steps)
            raise
        event = _next(steps, decision)


def log_adapter_error(error: Exception) -> None:
    """Log an error in reading a framework's data, once."""
    _once.warn(f"an adapter lost some detail: {describe(error)}\n{format_traceback(error)}")


def _next(steps: Steps, decision: Decision | None) -> Event | None:
    try:
        return steps.send(decision)
    except (StopIteration, Abandoned):
        return None
    except Refused:
        raise
    except Exception as error:
        log_adapter_error(error)
        return None


def finish(steps: Steps) -> None:
    """Emit the completions that are still due, without waiting for any more hooks."""
    with suppress(Refused):
        while _next(steps, None) is not None:
            pass
