"""Events to bytes and back: snapshots for the queue, read-only copies, and the JSON form."""

from collections.abc import Mapping
from datetime import UTC
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import asdict, force_setattr, replace

from observers.events.taxonomy import ALL, CONTENT_FIELDS, resolve
from observers.events.types import Event
from observers.util.values import FrozenDict, FrozenList, as_text, fit, freeze, simplify

MAX_EVENT_BYTES = 16 << 20
_UNREADABLE = (msgspec.DecodeError, RecursionError, TypeError, ValueError)
# In MessagePack, this puts what follows it inside 32 lists.
_SPARE_DEPTH = b"\x91" * 32

_PAYLOADS = CONTENT_FIELDS | {"tools", "tags", "secrets"}
#: Each event's fields that may hold something other than a scalar.
PAYLOAD_FIELDS = {
    event: tuple(name for name in event.__struct_fields__ if name in _PAYLOADS) for event in ALL
}
#: The types that need no copy.
IMMUTABLE = frozenset({str, type(None), FrozenDict, FrozenList})

# MessagePack and not JSON, which would turn bytes into base64 and so past redaction.
encode = msgspec.msgpack.Encoder(enc_hook=simplify).encode


def encode_anyhow(event: Event) -> bytes:
    """Snapshot an event that `encode` refused, with what it cannot hold turned to text."""
    return encode(_in_utc(_coerce(type(event), asdict(event))))


def is_readable(snapshot: bytes) -> bool:
    """Say whether a thread that is some calls deeper than this one can decode `snapshot`.

    msgspec writes and reads nested values as far as Python's recursion limit lets it.
    """
    try:
        msgspec.msgpack.decode(_SPARE_DEPTH + snapshot, type=msgspec.Raw)
    except RecursionError:
        return False
    return True


def decode(kind: type[Event], snapshot: bytes) -> Event:
    """Return a snapshot as a deeply read-only event whose fields have their declared types."""
    event = decode_uncut(kind, snapshot)
    return cut_to_limit(event) if len(snapshot) > MAX_EVENT_BYTES else event


def decode_uncut(kind: type[Event], snapshot: bytes) -> Event:
    """Like `decode`, but the event may be larger than `MAX_EVENT_BYTES`."""
    try:
        event = _decoder(kind).decode(snapshot)
    except _UNREADABLE:
        event = _coerce(kind, _salvage(snapshot))
    for name in PAYLOAD_FIELDS[kind]:
        value = getattr(event, name)
        if type(value) not in IMMUTABLE:
            force_setattr(event, name, freeze(value))
    return event if event.timestamp.tzinfo is UTC else _in_utc(event)


def cut_to_limit(event: Event) -> Event:
    """Return an event with its longest values cut, so that it is within `MAX_EVENT_BYTES`."""
    fields = {name: v for name, v in asdict(event).items() if isinstance(v, str | list | dict)}
    return replace(event, **fit(fields, MAX_EVENT_BYTES - 1024))


def with_frozen(event: Event, name: str, value: Any) -> Event:
    """Return a copy of `event` whose field `name` holds a read-only copy of `value`."""
    if type(value) is dict:
        frozen = FrozenDict(value)
        # Arguments are mostly a few texts, and then the shallow copy is the deep one.
        for key in frozen:
            item = frozen[key]
            if type(item) is not str or type(key) is not str or not item.isascii():
                frozen = freeze(value)
                break
    else:
        frozen = freeze(value)
    copy = replace(event)
    force_setattr(copy, name, frozen)
    return copy


def from_dict(data: Mapping[str, Any]) -> Event:
    """Build a read-only event from its JSON form, or raise `ValueError` with the cause.

    `event` may be an alias. Keys that we do not know are ignored, so that what a later
    release wrote still reads.
    """
    name = data.get("event") if isinstance(data, Mapping) else None
    if not isinstance(name, str):
        raise ValueError('expected an object with an "event" name')
    kind = resolve(name)
    fields = {key: freeze(value) for key, value in data.items() if value is not None}
    try:
        event = msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{kind.__name__}: {error}") from None
    return decode(kind, encode(_in_utc(event)))


@cache
def field_types(kind: type[Event]) -> dict[str, Any]:
    """Return the declared type of each of an event's fields."""
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


@cache
def _decoder(kind: type[Event]) -> msgspec.msgpack.Decoder[Event]:
    return msgspec.msgpack.Decoder(kind)


def _in_utc(event: Event) -> Event:
    try:
        moment = event.timestamp.astimezone(UTC)
    except (OverflowError, ValueError):  # The first or the last day that a datetime can hold.
        moment = event.timestamp.replace(tzinfo=UTC)
    return replace(event, timestamp=moment)


def _salvage(snapshot: bytes) -> dict[str, Any]:
    """Decode a snapshot field by field, so that one bad value does not lose the event."""
    fields = {}
    for name, raw in msgspec.msgpack.decode(snapshot, type=dict[str, msgspec.Raw]).items():
        try:
            fields[name] = msgspec.msgpack.decode(raw)
        except RecursionError:  # Where the stack's size sets the limit, `is_readable` can be wrong.
            fields[name] = "[cut: nested too deeply]"
        except _UNREADABLE:
            fields[name] = "[cut: not data]"
    return fields


def _coerce(kind: type[Event], fields: dict[str, Any]) -> Event:
    """Build an event from values of any type, each made to fit its field or left at the default."""
    fitting = {}
    for name, declared in field_types(kind).items():
        value = freeze(fields.get(name))
        if value is None and name not in required_fields(kind):
            continue
        for attempt in (value, as_text(value), [value], {"value": value}):
            try:
                fitting[name] = msgspec.convert(attempt, declared, strict=False)
                break
            except msgspec.ValidationError:
                if name == "status":
                    fitting[name] = "unknown"
    return kind(**fitting)


@cache
def required_fields(kind: type[Event]) -> tuple[str, ...]:
    """Return the fields that have no default."""
    return tuple(field.name for field in msgspec.structs.fields(kind) if field.required)
