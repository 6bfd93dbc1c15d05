"""Taking secrets out of data before it reaches the journal, a worker or an exporter."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec.structs import replace

from observers.events import Event
from observers.events.codec import field_types
from observers.events.meaning import longest_outcome_text
from observers.events.types import NON_TEXT_TYPES
from observers.redact.keys import Span
from observers.redact.patterns import FORMATS, is_secret_name
from observers.redact.search import find_secrets, is_short_and_clean, merged
from observers.util.values import FrozenDict, FrozenList, as_text

MARK = "[REDACTED]"
_E = TypeVar("_E", bound=Event)
_IDS = (*Event.__struct_fields__, "call_id")
#: By a value's id: the value, so that its id cannot be reused; its redacted form; its key formats.
Cache = dict[int, tuple[Any, Any, set[str]]]


def redact_event(event: _E, done: Cache | None = None) -> _E:
    """Return a read-only event without its secrets: the same one, if it has none.

    `secrets` gains the names of the well-known formats among them. Events that share values, as a
    call's start and end do, can share `done` as a cache.
    """
    changes: dict[str, Any] = {}
    formats: set[str] = set()
    done = {} if done is None else done
    for name in _searched(type(event)):
        value = getattr(event, name)
        if not value:
            continue
        # `result` and `error` come first, and a part of what they show needs no second search.
        if name == "output" and not changes and value in longest_outcome_text(event)[0]:
            continue
        if name == "diff":
            clean = _redact_diff(value, formats)
        elif (
            name == "output"
            and "result" in changes
            and value == as_text(getattr(event, "result", None))
        ):
            clean = as_text(changes["result"])  # Its keys tell more than they do in a text.
        elif type(value) is str and is_short_and_clean(value):
            continue
        else:
            if id(value) not in done:
                found: set[str] = set()
                done[id(value)] = value, _redact(value, found), found
            _, clean, found = done[id(value)]
            formats |= found
        if clean is not value:
            changes[name] = clean
    if formats or event.secrets:
        given = {_redact(name, formats) for name in event.secrets}
        names = FrozenList(sorted(given | formats))
        if names != event.secrets:
            changes["secrets"] = names
    return replace(event, **changes) if changes else event


@cache
def _searched(kind: type[Event]) -> list[str]:
    fields = field_types(kind).items()
    return [
        name for name, declared in fields if name not in _IDS and declared not in NON_TEXT_TYPES
    ]


def redact(value: Any) -> Any:
    """Return JSON data without its secrets: the same object, if it has none."""
    return _redact(value, set())


def redact_text(text: str) -> str:
    """Return `text` with each secret replaced by `MARK`: the same object, if it has none."""
    return _replace_spans(text, find_secrets(text, set()))


def _redact(value: Any, formats: set[str]) -> Any:
    if type(value) is str:
        spans = find_secrets(value, formats)
        return _replace_spans(value, spans) if spans else value
    if isinstance(value, dict):
        pairs = {}
        for key, item in value.items():
            # Even under a secret's name, to learn its format.
            clean = _redact(item, formats) if item else item
            if _is_ordinary_key(key):
                pairs[key] = clean
            else:
                pairs[_redact(key, formats)] = MARK if _is_secret_value(key, item) else clean
        for field, labels in (("value", ("name", "key")), ("Value", ("Name", "Key"))):
            if field in pairs and any(
                _is_secret_value(pairs.get(label), pairs[field]) for label in labels
            ):
                pairs[field] = MARK
        return value if pairs == value else FrozenDict(pairs)
    if isinstance(value, list) and not _are_format_names(value):
        # A list's texts are searched as one: the lines of a patch, or a flag and then its value.
        lines = [item for item in value if type(item) is str]
        texts = map(_replace_spans, lines, _spans_by_line(lines, formats))
        items = [next(texts) if type(item) is str else _redact(item, formats) for item in value]
        if len(value) == 2 and _is_secret_value(*value):  # A header, as a pair.
            items[1] = MARK
        return value if items == value else FrozenList(items)
    return value


def _redact_diff(diff: str, formats: set[str]) -> str:
    """Search a diff, and the old and the new text that it shows. Each line keeps its sign."""
    lines = diff.split("\n")
    spans = list(_spans_by_line(lines, formats))
    for signs in (("+", " "), ("-", " ")):
        side = [number for number, line in enumerate(lines) if line.startswith(signs)]
        found = _spans_by_line([lines[number][1:] for number in side], formats)
        for number, own in zip(side, found, strict=True):
            spans[number] += [(start + 1, end + 1) for start, end in own]
    if not any(spans):
        return diff
    for number, line in enumerate(lines):
        margin = int(line.startswith(("+", "-", " ")))
        own = [(max(start, margin), end) for start, end in merged(spans[number]) if end > margin]
        lines[number] = _replace_spans(line, own)
    return "\n".join(lines)


def _spans_by_line(lines: list[str], formats: set[str]) -> Iterator[list[Span]]:
    """Search lines as one text, and yield the secrets' spans within each."""
    spans = list(reversed(find_secrets("\n".join(lines), formats)))
    start = 0
    for line in lines:
        end, own = start + len(line), []
        while spans and spans[-1][0] < end:
            first, last = spans.pop()
            if last > start:
                own.append((max(first - start, 0), last - start))
            if last > end:
                spans.append((end + 1, last))
        yield own if line else []
        start = end + 1


def _replace_spans(text: str, spans: Sequence[Span]) -> str:
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], MARK]
        done = end
    return "".join([*pieces, text[done:]])


def _is_ordinary_key(key: object) -> bool:
    """Say whether a key is neither a secret nor the name of one."""
    return type(key) is str and is_short_and_clean(key) and not is_secret_name(key)


def _is_secret_value(key: object, value: object) -> bool:
    """Say whether `value` is a secret because of its key."""
    if type(key) is not str or len(key) > 100 or not is_secret_name(key):
        return False
    if isinstance(value, list) and _are_format_names(value):
        return False
    return not (value is None or value == "" or isinstance(value, bool))


def _are_format_names(items: list[Any]) -> bool:
    """An event's `secrets` must stay readable when a skill records or stores it."""
    return all(type(item) is str and item in FORMATS for item in items)
