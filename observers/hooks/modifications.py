"""Applying what a hook changed, whether it returned the change or made it in place."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import msgspec
from msgspec.structs import replace

from observers.events import Event, build, codec
from observers.hooks.types import HookContext
from observers.util.values import freeze

CONTEXT_FIELDS = {"file_path": "path", "quality_score": "quality_score"}
# The first ones tie an event to its pair and its session. The last two follow `arguments`.
_FIXED_FIELDS = frozenset({*Event.__struct_fields__, "call_id", "command", "paths"})


def with_copied_payload(event: Event) -> Event:
    """Return the event with dicts and lists of its own, for one hook to change if it likes."""
    copies = {}
    for name in codec.PAYLOAD_FIELDS[type(event)]:
        value = getattr(event, name)
        if type(value) not in codec.IMMUTABLE:
            try:
                copies[name] = _copy_containers(value)
            except RecursionError:
                copies[name] = freeze(value)
    return replace(event, **copies) if copies else event


def changed_in_place(original: Event, copied: Event) -> dict[str, Any]:
    """Return the fields in which a hook has changed the result of `with_copied_payload`."""
    fields = {name: getattr(copied, name) for name in codec.PAYLOAD_FIELDS[type(original)]}
    return {
        name: value
        for name, value in fields.items()
        if type(value) not in codec.IMMUTABLE and _differs(getattr(original, name), value)
    }


def _copy_containers(value: Any) -> Any:
    """Not `deepcopy`: a payload may hold objects, such as clients, that must not be copied."""
    if type(value) in codec.IMMUTABLE:
        return value
    if isinstance(value, dict):
        copied = copy(value)
        for key, item in list(value.items()):
            copied[key] = _copy_containers(item)
        return copied
    if type(value) in (list, tuple, set):
        return type(value)(map(_copy_containers, value))
    return value


def _differs(old: object, new: object) -> bool:
    try:
        return old is not new and bool(old != new)
    except Exception:  # An array's comparison has no truth value.
        return True


def apply_modifications(context: HookContext, modifications: Mapping[str, Any]) -> None:
    """Apply all of `modifications`, or none and raise `ValueError` with the one that is wrong.

    `metadata` is merged. A key that names no field goes into it, so that later hooks see it.
    """
    assert context.event is not None
    types = codec.field_types(type(context.event))
    metadata, on_context, on_event = dict(context.metadata), {}, {}
    for key, value in modifications.items():
        name = CONTEXT_FIELDS.get(key, key)
        if key == "metadata":
            metadata.update(_convert(key, value, dict[str, Any]))
        elif name in types and name not in _FIXED_FIELDS:
            on_event[name] = _convert(key, value, types[name])
        elif key in (*CONTEXT_FIELDS, "error_info"):
            on_context[key] = value
        else:
            metadata[key] = value
    on_context |= {
        ours: on_event[name] for ours, name in CONTEXT_FIELDS.items() if name in on_event
    }
    if "metadata" in types and metadata != context.metadata:
        on_event["metadata"] = dict(metadata)
    vars(context).update(on_context, metadata=metadata)
    if on_event:
        context.event = replace(context.event, **(_implied(context.event, on_event) | on_event))


def _implied(event: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return new values for the fields that repeat what `changes` replace."""
    changed = {name for name, value in changes.items() if _differs(getattr(event, name), value)}
    implied: dict[str, Any] = {}
    if hasattr(event, "command") and "arguments" in changed:
        implied |= _new_targets(event, changes["arguments"])
    if hasattr(event, "traceback") and "error" in changed:
        implied["traceback"] = None  # It quotes the old error.
    if hasattr(event, "output") and changed & {"result", "error"}:
        new = replace(event, **changes)
        error = new.error if getattr(new, "status", "error") == "error" else None
        implied["output"] = build.output_of(getattr(new, "result", None), error)
    elif "output" in changed:
        for name in ("result", "error"):
            text = getattr(event, name, None)
            if isinstance(text, str) and text == event.output:
                implied[name] = changes["output"]
    return implied


def _new_targets(event: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `command` and `paths`. Those that the host gave stay if the hook only added keys."""
    kind = getattr(event, "tool_kind", None)
    kind = kind or ("shell" if event.command else "read" if event.paths else None)
    found = build.targets(kind, arguments, event.project)
    old = event.arguments if isinstance(event.arguments, Mapping) else {}
    if any(_differs(value, arguments.get(name)) for name, value in old.items()):
        return found
    return {name: value for name, value in found.items() if value}


def _convert(key: str, value: Any, declared: Any) -> Any:
    try:
        return msgspec.convert(value, declared)
    except msgspec.ValidationError as error:
        raise ValueError(f"its modification of `{key}` does not fit: {error}") from None
