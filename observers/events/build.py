"""Events and fields that follow from others, for agents' translation, adapters and the runtime."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec.structs import asdict

from observers.events import types as t
from observers.events.taxonomy import COMPLETION
from observers.events.types import Event, Status
from observers.util.values import FrozenList, as_text


def following(start: Event, kind: type[Event], **fields: Any) -> Event:
    """Return a new event of `kind` that carries on from `start`, with the fields they share.

    Those of `fields` that `kind` does not have are left out.
    """
    given = asdict(start)
    del given["event_id"], given["timestamp"]
    given.update(fields)
    for name in given.keys() - _field_names(kind):
        del given[name]
    return kind(**given)


@cache
def _field_names(kind: type[Event]) -> frozenset[str]:
    return frozenset(kind.__struct_fields__)


def completion(start: Event, status: Status, **fields: Any) -> list[Event]:
    """Return the After event of `start` and then, for a tool call that failed, its `ToolError`.

    Each takes those of `fields` that it has: `result` goes to one, and `traceback` to the other.
    """
    kinds = [COMPLETION[type(start)]]
    if status == "error" and type(start) is t.BeforeToolExecution:
        kinds.append(t.ToolError)
    return [following(start, kind, status=status, **fields) for kind in kinds]


def resolution(start: Event, decision: str, reason: str | None, **fields: Any) -> Event:
    """Return the `PermissionResolved` that says whether `start` may go ahead."""
    return following(start, t.PermissionResolved, decision=decision, reason=reason, **fields)


def denial(start: Event, reason: str | None) -> list[Event]:
    """Return what follows a host hook's refusal: the decision, and any completion of `start`."""
    events = [resolution(start, "denied", reason)]
    if type(start) in COMPLETION:
        events += completion(start, "denied", error=reason, duration_ms=0.0)
    return events


def targets(
    tool_kind: str | None, arguments: Mapping[str, Any], project: str | None
) -> dict[str, Any]:
    """Return the `command` and `paths` of a call that a Python host makes."""
    from observers.events.meaning import command_of, paths_of

    command, script = command_of(tool_kind, arguments), arguments.get("commands")
    if command is None and tool_kind == "shell" and isinstance(script, list | tuple):
        command = "\n".join(map(as_text, script))
    named = {name: _path_as_text(value) for name, value in arguments.items()}
    paths = paths_of(tool_kind, named, _base_folder(project))
    return {"command": command, "paths": FrozenList(paths)}


def absolute_paths(given: object, project: str | None) -> list[str]:
    """Return the path or paths that a Python host has named itself, made absolute."""
    from observers.events.meaning import absolute_path

    paths = given if isinstance(given, list | tuple | set) else [given]
    return FrozenList(absolute_path(_base_folder(project), as_text(path)) for path in paths)


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _base_folder(project: str | None) -> str | None:
    with suppress(OSError):  # The current folder may have been deleted.
        return os.path.abspath(str(project or "."))
    return None


def output_of(result: object, error: str | None = None) -> str | None:
    """Return the text that a Python tool gave: that of its result or, failing that, its error."""
    printed = printed_by(result)
    if printed is not None:
        return printed
    output = member(result, "output")
    if isinstance(output, str):
        return output
    if isinstance(result, list) and result and all(map(_is_text_block, result)):
        return "\n".join(block["text"] for block in result)
    return error if result is None else as_text(result)


def printed_by(process: object) -> str | None:
    """Return the `stdout` and then the `stderr` of a dict, a finished process or an exception."""
    streams = [member(process, name) for name in ("stdout", "stderr")]
    texts = [as_text(stream) for stream in streams if isinstance(stream, str | bytes)]
    if len(texts) == 2 and all(texts) and not texts[0].endswith("\n"):
        return "\n".join(texts)
    return "".join(texts) if texts else None


def member(value: object, name: str) -> object:
    """Return a key or an attribute of a host's object, or `None`. Never raises."""
    with suppress(Exception):
        return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return None


def _is_text_block(block: object) -> bool:
    return isinstance(block, dict) and "type" in block and isinstance(block.get("text"), str)
