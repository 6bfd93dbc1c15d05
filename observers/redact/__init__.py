"""Taking secrets out of data before it reaches the journal, a worker or an exporter."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec.structs import replace

from observers.events import Event
from observers.events.codec import field_types
from observers.events.types import NON_TEXT_TYPES
from observers.redact.patterns import is_secret_name
from observers.redact.search import find_secrets
from observers.util.values import FrozenDict, FrozenList

MARK = "[REDACTED]"
_E = TypeVar("_E", bound=Event)
_IDS = (*Event.__struct_fields__, "call_id")


def redact_event(event: _E, done: dict[int, tuple[Any, Any]] | None = None) -> _E:
    """Return a read-only event without its secrets: the same one, if it has none.

    Events that share values, as a call's start and end do, can share `done` as a cache.
    """
    changes, done = {}, {} if done is None else done
    for name in _searched(type(event)):
        if value := getattr(event, name):
            # The value is kept as well, so that its id cannot be reused.
            pair = done.get(id(value))
            if pair is None:
                pair = done[id(value)] = value, redact(value)
            if pair[1] is not value:
                changes[name] = pair[1]
    return replace(event, **changes) if changes else event


@cache
def _searched(kind: type[Event]) -> list[str]:
    fields = field_types(kind).items()
    return [
        name for name, declared in fields if name not in _IDS and declared not in NON_TEXT_TYPES
    ]


def redact(value: Any) -> Any:
    """Return JSON data without its secrets: the same object, if it has none."""
    if type(value) is str:
        return redact_text(value)
    if isinstance(value, dict):
        pairs = {
            redact_text(key): MARK if _is_secret_value(key, item) else redact(item)
            for key, item in value.items()
        }
        for field, labels in (("value", ("name", "key")), ("Value", ("Name", "Key"))):
            if field in pairs and any(
                _is_secret_value(pairs.get(label), pairs[field]) for label in labels
            ):
                pairs[field] = MARK
        return value if pairs == value else FrozenDict(pairs)
    if isinstance(value, list):
        texts = _redact_lines([item for item in value if type(item) is str])
        items = [next(texts) if type(item) is str else redact(item) for item in value]
        if len(value) == 2 and _is_secret_value(*value):  # A header, as a pair.
            items[1] = MARK
        return value if items == value else FrozenList(items)
    return value


def redact_text(text: str) -> str:
    """Return `text` with each secret replaced by `MARK`: the same object, if it has none."""
    spans = find_secrets(text)
    return _replace_spans(text, spans) if spans else text


def _redact_lines(lines: list[str]) -> Iterator[str]:
    """Search a list's texts as one: the lines of a patch, or a flag and then its value."""
    spans = list(reversed(find_secrets("\n".join(lines))))
    start = 0
    for line in lines:
        end, own = start + len(line), []
        while spans and spans[-1][0] < end:
            first, last = spans.pop()
            if last > start:
                own.append((max(first - start, 0), last - start))
            if last > end:
                spans.append((end + 1, last))
        yield _replace_spans(line, own) if own and line else line
        start = end + 1


def _replace_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], MARK]
        done = end
    return "".join([*pieces, text[done:]])


def _is_secret_value(key: object, value: object) -> bool:
    """Say whether `value` is a secret because of its key."""
    if type(key) is not str or len(key) > 100 or not is_secret_name(key):
        return False
    return not (value is None or value == "" or isinstance(value, bool))
