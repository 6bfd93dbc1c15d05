"""Values derived from events' fields, shared by system skills and reports."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from observers.util.folders import is_local

#: The arguments that say what a call acts on, in order of preference.
_TARGETS = ("file_path", "notebook_path", "command", "cmd", "url", "pattern", "path", "query")
_PATCHED_FILE = re.compile(r"\*\*\* Begin Patch\n\*\*\* \w+ File: (.+)")
#: The usual names of the arguments that hold a shell's command, a file's path, and a patch.
_COMMANDS = ("command", "cmd")
_PATHS = ("file_path", "filePath", "notebook_path", "absolute_path", "path")
_PATCHES = ("command", "patchText", "patch", "input", "value")
_PATCHED = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$")
_MAX_CHARS = 1000
#: A score that is within this many points of the session's first is steady.
_STEADY_POINTS = 2


def command_of(tool_kind: str | None, arguments: Mapping[str, Any]) -> str | None:
    """Return a shell call's command line."""
    for name in _COMMANDS if tool_kind == "shell" else ():
        value = arguments.get(name)
        if isinstance(value, str):
            return value
        if isinstance(value, list | tuple) and value:
            return shlex.join(map(str, value))
    return None


def paths_of(tool_kind: str | None, arguments: Mapping[str, Any], cwd: str | None) -> list[str]:
    """Return the paths that a call to read or edit names, made absolute against `cwd`."""
    if tool_kind not in ("read", "edit"):
        return []
    named = [arguments.get(name) for name in _PATHS]
    for patch in map(arguments.get, _PATCHES):
        if isinstance(patch, str) and patch.lstrip().startswith("*** Begin Patch"):
            named += _PATCHED.findall(patch)
    paths = (absolute_path(cwd, path) for path in named if path and isinstance(path, str))
    return list(dict.fromkeys(paths))


def absolute_path(cwd: str | None, path: str) -> str:
    """Return `path` made absolute. Under a `cwd` of another system, it stays as it is."""
    return os.path.normpath(os.path.join(cwd, path)) if cwd and is_local(cwd) else path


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
