"""The runtime: what a host holds, and emits to.

`api` is what a host calls, and `relay` adds what our commands need. Both hold an `assembly`.
Its `load` finds the skills with `survey`, and connects those that may run with `loaded`.
"""

from typing import TYPE_CHECKING

__all__ = ["Runtime"]

if TYPE_CHECKING:
    from observers.runtime.api import Runtime
else:

    def __getattr__(name: str) -> object:
        # A command that only takes a `survey` has no use for the dispatcher.
        if name != "Runtime":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from observers.runtime.api import Runtime

        return Runtime
