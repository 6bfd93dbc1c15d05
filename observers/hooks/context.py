"""Keeping a hook's context and its event in step, whichever of the two the caller gave."""

from collections.abc import Mapping
from typing import Any

import msgspec

from observers.events import Event, codec
from observers.hooks.types import HookContext

_ERROR_FIELDS = ("error", "error_type", "traceback")
_CONTEXT_FIELDS = {"file_path": "path", "quality_score": "quality_score"}
# These tie an event to its pair and its session, so no hook may change them.
_FIXED_FIELDS = frozenset({*Event.__struct_fields__, "call_id"})


def context_of(event: Event) -> HookContext:
    """Return the context in which hooks see `event`."""
    error = {name: value for name in _ERROR_FIELDS if (value := getattr(event, name, None))}
    metadata = getattr(event, "metadata", None)
    return HookContext(
        type(event),
        event.session_id,
        event.timestamp,
        file_path=getattr(event, "path", None),
        quality_score=getattr(event, "quality_score", None),
        error_info=error or None,
        metadata=dict(metadata) if isinstance(metadata, Mapping) else {},
        event=event,
    )


def event_of(kind: type[Event], context: HookContext) -> Event:
    """Return the event that a hand-made context stands for. Its `metadata` may name any field."""
    given = {
        **dict.fromkeys(codec.required_fields(kind), ""),
        **context.metadata,
        **(context.error_info if isinstance(context.error_info, Mapping) else {}),
        "session_id": context.session_id,
        "timestamp": context.timestamp,
        "metadata": context.metadata,
    }
    for ours, theirs in _CONTEXT_FIELDS.items():
        if (value := getattr(context, ours)) is not None:
            given[theirs] = value
    event = kind(**{name: given[name] for name in kind.__struct_fields__ if name in given})
    return codec.decode(kind, codec.encode_anyhow(event))


def modify(context: HookContext, modifications: Mapping[str, Any]) -> None:
    """Apply all of `modifications`, or none and raise `ValueError` with the one that is wrong.

    `metadata` is merged. A key that names no field goes into it, so that later hooks see it.
    """
    assert context.event is not None
    types = codec.field_types(type(context.event))
    metadata, on_context, on_event = dict(context.metadata), {}, {}
    for key, value in modifications.items():
        name = _CONTEXT_FIELDS.get(key, key)
        if key == "metadata":
            metadata.update(_fitting(key, value, dict[str, Any]))
        elif name in types and name not in _FIXED_FIELDS:
            on_event[name] = _fitting(key, value, types[name])
        elif key in (*_CONTEXT_FIELDS, "error_info"):
            on_context[key] = value
        else:
            metadata[key] = value
    on_context |= {
        ours: on_event[name] for ours, name in _CONTEXT_FIELDS.items() if name in on_event
    }
    if "metadata" in types and metadata != context.metadata:
        on_event["metadata"] = dict(metadata)
    vars(context).update(on_context, metadata=metadata)
    if on_event:
        context.event = msgspec.structs.replace(context.event, **on_event)


def _fitting(key: str, value: Any, declared: Any) -> Any:
    try:
        return msgspec.convert(value, declared)
    except msgspec.ValidationError as error:
        raise ValueError(f"its modification of `{key}` does not fit: {error}") from None
