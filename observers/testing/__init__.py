"""Testing a skill: sample events, and a harness that runs the skill in its real worker.

pytest imports this package at every start, for the `skill_harness` fixture, so it loads
nothing until a name is used.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from observers.testing.harness import Harness, ObserverFailed
    from observers.testing.samples import sample

__all__ = ["Harness", "ObserverFailed", "sample"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from observers.testing import harness, samples

        return getattr(samples if name == "sample" else harness, name)
