"""The contract of `observer.py`: the `skill` argument, and which function takes which event."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from observers.events import Event
from observers.events.taxonomy import snake_case

MAX_KIND_CHARS = 100


class SkillContext:
    """The `skill` argument of a handler. `name` is the skill's."""

    def __init__(
        self,
        name: str,
        state_dir: Callable[[], Path],
        record: Callable[[str, dict[str, Any]], None],
    ) -> None:
        self.name = name
        self._state_dir = state_dir
        self._record = record

    @property
    def state_dir(self) -> Path:
        """The one folder that the skill can write to. It lasts from run to run."""
        return self._state_dir()

    def record(self, kind: str, /, **data: Any) -> None:
        """Write a record to the journal. What JSON cannot hold becomes text."""
        if not isinstance(kind, str) or not 0 < len(kind) <= MAX_KIND_CHARS:
            raise ValueError(f"a record's kind is a word of at most {MAX_KIND_CHARS} characters")
        self._record(kind, data)


def bind_handlers(
    module: ModuleType, hooks: Iterable[type[Event]], skill: SkillContext
) -> dict[type[Event], Callable[[Event], object]]:
    """Return a function of one event for each of `hooks` that `module` handles."""
    handlers = {}
    for kind in hooks:
        function = getattr(module, f"on_{snake_case(kind)}", getattr(module, "observe", None))
        if function is not None:
            handlers[kind] = _with_skill(function, skill)
    return handlers


def _with_skill(function: Callable[..., object], skill: SkillContext) -> Callable[[Event], object]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return function  # A built-in, such as `print`.
    if any(p.name == "skill" and p.kind is not p.POSITIONAL_ONLY for p in parameters[1:]):
        return partial(function, skill=skill)
    required = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if len(required) > 1 or any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return lambda event: function(event, skill)
    return function
