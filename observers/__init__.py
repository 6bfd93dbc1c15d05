"""Trust-scoped, read-only observers for agent skills, in any host."""

from typing import TYPE_CHECKING

from observers import events
from observers.errors import Denied, ObserversError
from observers.runtime import Runtime

if TYPE_CHECKING:
    from observers.worker.context import SkillContext

__version__ = "0.1.0"
__all__ = ["Denied", "ObserversError", "Runtime", "SkillContext", "events"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Only a skill's annotations need this one, and it would cost every host `pathlib`.
        if name != "SkillContext":
            raise AttributeError(f"module 'observers' has no attribute {name!r}")
        from observers.worker.context import SkillContext

        return SkillContext
