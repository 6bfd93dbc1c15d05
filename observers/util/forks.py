"""A forked child has its parent's queues and locks but none of its threads, and starts afresh."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def after_fork(self) -> None: ...


_registered: "weakref.WeakSet[Forkable]" = weakref.WeakSet()


def register(part: Forkable) -> None:
    """Call `part.after_fork()` in each child, for as long as `part` lives."""
    _registered.add(part)


def _in_child() -> None:
    for part in list(_registered):
        part.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
