"""What a tool call acts on, as a person reads it. `target_of` is for telling calls apart."""

from collections.abc import Mapping, Sequence
from typing import Any

from observers.events.meaning import target_of

#: The arguments that say most of a call that has no command, file or address.
_DESCRIPTIONS = ("description", "skill", "name", "prompt", "message")
_MAX_CHARS = 1000


def target_in_words(
    arguments: Mapping[str, Any], command: str | None = None, paths: Sequence[str] = ()
) -> str:
    """Return the command, file or address that a call acts on, or else what describes it."""
    target = target_of(arguments, command, paths)
    if command or not target.startswith("{"):
        return target
    values = (*map(arguments.get, _DESCRIPTIONS), *arguments.values())
    return next((value[:_MAX_CHARS] for value in values if value and isinstance(value, str)), "")
