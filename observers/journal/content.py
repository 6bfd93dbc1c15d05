"""Applying the `content` setting: the journal keeps no content, a preview of it, or all of it."""

from typing import Any

from msgspec.structs import replace

from observers.config import Content
from observers.events import (
    AfterConversationTurn,
    BeforeConversationTurn,
    Event,
    PermissionRequested,
    PermissionResolved,
)
from observers.events.codec import PAYLOAD_FIELDS
from observers.events.taxonomy import CONTENT_FIELDS
from observers.journal.entries import Record
from observers.util.values import cut

PREVIEW_CHARS = 1000
PREVIEW_ITEMS = 50
#: A turn's prompt and answer are what people search for and read again, so more of them is kept.
TURN_TEXT_CHARS = 64 << 10
TURN_TEXTS = ("prompt", "response")
_TURN_EVENTS = (BeforeConversationTurn, AfterConversationTurn)
TURN_EVENT_NAMES = frozenset(kind.__name__ for kind in _TURN_EVENTS)
WITHHELD = "[content off]"

_HINT = '; content = "full" in config.toml keeps them'
_RECORD_CONTENT = CONTENT_FIELDS | {"text", "target"}


def trimmed_fields(event: Event, content: Content) -> dict[str, Any]:
    """Return what is kept of each field that may not be kept whole."""
    fields: dict[str, Any] = {}
    if content == "full":
        return fields
    for name in PAYLOAD_FIELDS[type(event)]:
        value = getattr(event, name)
        if not value:
            continue
        if content == "off" and name in CONTENT_FIELDS:
            fields[name] = _blank(value)
        elif type(value) is not str or len(value) > PREVIEW_CHARS:
            is_turn_text = name in TURN_TEXTS and isinstance(event, _TURN_EVENTS)
            chars = TURN_TEXT_CHARS if is_turn_text else PREVIEW_CHARS
            fields[name] = cut(value, chars, PREVIEW_ITEMS, _HINT)
    if content == "off" and isinstance(event, PermissionRequested | PermissionResolved):
        fields["reason"] = _blank(event.reason)  # It often quotes the command.
    return fields


def trim_record(record: Record, content: Content) -> Record:
    # A failure is kept whole at every setting: it is the explanation of a silent observer.
    if content == "full" or record.kind == "failure":
        return record
    data = _withhold(record.data) if content == "off" else record.data
    return replace(record, data=cut(data, PREVIEW_CHARS, PREVIEW_ITEMS, _HINT))


def restores(new: object, stored: object) -> bool:
    """Say whether `stored` is a truncated text, and `new` a more complete copy of it."""
    if not (isinstance(new, str) and isinstance(stored, str)):
        return False
    was_cut = "[cut: " in stored and new != stored and len(new) > PREVIEW_CHARS
    return was_cut and new[:100] == stored[:100] and len(new) > len(stored) - 100


def _blank(value: Any) -> Any:
    """Return what stands in for withheld content, of a type that still fits its field."""
    if isinstance(value, dict | list):
        return {} if isinstance(value, dict) else []
    return WITHHELD if isinstance(value, str) else value


def _withhold(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _blank(v) if k in _RECORD_CONTENT else _withhold(v) for k, v in value.items()}
    return [_withhold(item) for item in value] if isinstance(value, list) else value
