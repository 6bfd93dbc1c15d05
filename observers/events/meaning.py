"""Values derived from events' fields, shared by system skills and reports."""

import json
import re
from collections.abc import Mapping
from typing import Any

#: The arguments that say what a call acts on, in order of preference.
_TARGETS = ("file_path", "notebook_path", "command", "cmd", "url", "pattern", "path", "query")
_PATCHED_FILE = re.compile(r"\*\*\* Begin Patch\n\*\*\* \w+ File: (.+)")
_MAX_CHARS = 1000
#: A score that is within this many points of the session's first is steady.
_STEADY_POINTS = 2


def target_of(arguments: Mapping[str, Any]) -> str:
    """Return the file, command or address that a call acts on, or else all its arguments."""
    for name in _TARGETS:
        value = arguments.get(name)
        if isinstance(value, str):
            patched = _PATCHED_FILE.match(value)
            return (patched[1] if patched else value.strip())[:_MAX_CHARS]
    if not arguments:
        return ""
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False)[:_MAX_CHARS]


def base_model(model: str) -> str:
    """Return a model's name without a suffix such as `[1m]`, which is an option of that model."""
    return model.partition("[")[0]


def trend_of(first: float | None, last: float | None) -> str | None:
    """Return where a session's quality scores are going."""
    if first is None or last is None:
        return None
    if abs(last - first) <= _STEADY_POINTS:
        return "steady"
    return "improving" if last > first else "declining"
