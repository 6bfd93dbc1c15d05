"""Values derived from events' fields, shared by system skills and reports."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from observers.events import types
from observers.util.folders import is_local
from observers.util.values import FrozenList

_E = TypeVar("_E", bound=types.Event)
#: The keys and indexes that lead from an event to a value within it.
KeyPath = tuple[str | int, ...]
_TOOL_EVENTS = (types.BeforeToolExecution, types.AfterToolExecution, types.ToolError)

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
    if not (cwd and is_local(cwd)):
        return path
    return os.path.normpath(
        os.path.join(cwd, os.path.expanduser(path) if path[:2] == "~/" else path)
    )


def with_command_and_paths(event: _E) -> _E:
    """Return a tool's event with the `command` or `paths` that it lacks, if its arguments tell.

    The call's working directory is not known, so a relative path leaves `paths` empty.
    """
    if not isinstance(event, _TOOL_EVENTS) or event.command is not None or event.paths:
        return event
    command = command_of(event.tool_kind, event.arguments)
    if command is not None:
        return replace(event, command=command)
    # A patch that was stored cut may have lost some of its files.
    whole = {k: v for k, v in event.arguments.items() if isinstance(v, str) and "[cut: " not in v}
    paths = paths_of(event.tool_kind, whole, None)
    if paths and all(map(os.path.isabs, paths)):
        return replace(event, paths=FrozenList(paths))
    return event


def longest_outcome_text(event: types.Event) -> tuple[str, KeyPath]:
    """Return the longest text in `result` or `error`, which mostly holds `output`, and its path."""
    longest: tuple[str, KeyPath] = "", ()
    pending: list[tuple[Any, KeyPath]] = [
        (getattr(event, "error", None), ("error",)),
        (getattr(event, "result", None), ("result",)),
    ]
    for value, path in pending:
        if type(value) is str:
            if len(value) > len(longest[0]):
                longest = value, path
        elif isinstance(value, dict):
            pending += [(item, (*path, key)) for key, item in value.items() if item]
        elif isinstance(value, list):
            pending += [(item, (*path, index)) for index, item in enumerate(value)]
    return longest


def target_of(
    arguments: Mapping[str, Any], command: str | None = None, paths: Sequence[str] = ()
) -> str:
    """Return the command, file or address that a call acts on, or else all its arguments."""
    if command or paths:
        return (command or paths[0]).strip()[:_MAX_CHARS]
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
