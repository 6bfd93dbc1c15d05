"""Resetting state in a forked child, which has its parent's queues and locks but no threads."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Forkable(Protocol):
    def after_fork(self) -> None: ...


_registered: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
_unfinished: set[threading.Event] = set()
# The thread that forks may hold a lock that the awaited one needs.
_TIMEOUT_SECONDS = 5.0


def register(part: Forkable) -> None:
    """Call `part.after_fork()` in each child, for as long as `part` lives."""
    _registered.add(part)


@contextmanager
def postponed() -> Iterator[None]:
    """Make a fork wait for the block. A child could never use a module that was half imported."""
    done = threading.Event()
    _unfinished.add(done)
    try:
        yield
    finally:
        _unfinished.discard(done)
        done.set()


def _before() -> None:
    for done in _unfinished.copy():
        done.wait(_TIMEOUT_SECONDS)


def _in_child() -> None:
    _unfinished.clear()
    for part in list(_registered):
        part.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
