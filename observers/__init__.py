"""Trust-scoped, read-only observers for agent skills, in any host."""

from typing import TYPE_CHECKING

from observers import events
from observers.errors import Denied, ObserversError

if TYPE_CHECKING:
    from observers.runtime import Runtime
    from observers.worker.context import SkillContext

__version__ = "0.2.0"
__all__ = ["Denied", "ObserversError", "Runtime", "SkillContext", "events"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Imported lazily: a worker needs no `Runtime`, a host no `SkillContext`, and both are slow.
        if name == "Runtime":
            from observers.runtime import Runtime as value
        elif name == "SkillContext":
            from observers.worker.context import SkillContext as value
        else:
            raise AttributeError(f"module 'observers' has no attribute {name!r}")
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
