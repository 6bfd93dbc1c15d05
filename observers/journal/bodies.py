"""An event as the `body` of its row, and back.

A body is the event's JSON form, less what the rest of that body tells:

- a field that is null or empty is left out;
- so is a tool's `command`, if it is `arguments.command`;
- an `output` that repeats a text in `result` or `error` is stored as `output_from`.

A body never refers to another row, which may be pruned, purged or damaged without it.
"""

from bisect import bisect
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import astuple, force_setattr

from observers.config import Content
from observers.events import AfterToolExecution, Event, ToolError
from observers.events.meaning import KeyPath, longest_outcome_text, with_command_and_paths
from observers.events.taxonomy import BY_NAME
from observers.journal.content import trimmed_fields
from observers.util.values import as_text, rfc3339

#: A shorter repeat takes less room than a reference to it.
_SHORTEST_REPEAT = 40
_UNREADABLE = (msgspec.DecodeError, RecursionError, LookupError, TypeError, UnicodeDecodeError)


class _Excerpt(msgspec.Struct, array_like=True, gc=False):
    """A text as two slices of the text or JSON at `path`, with `middle` between them.

    There are two because a long text and the longer one around it are cut at different places.
    """

    path: KeyPath
    head: tuple[int, int]
    middle: str = ""
    tail: tuple[int, int] = (0, 0)

    def text_in(self, event: Event) -> str:
        source = getattr(event, str(self.path[0]), None)
        for key in self.path[1:]:
            source = source[key]  # type: ignore[index]
        text = source if isinstance(source, str) else as_text(source)
        return text[slice(*self.head)] + self.middle + text[slice(*self.tail)]


class _References(msgspec.Struct, gc=False):
    output_from: _Excerpt | None = None


_encode = msgspec.json.Encoder().encode
_decode_json = msgspec.json.Decoder(dict[str, Any]).decode
_decode_references = msgspec.json.Decoder(_References).decode


def encode_event(event: Event, content: Content) -> bytes:
    """Return the body of a redacted event under a `content` setting."""
    body: Any = _stored_type(type(event))(*astuple(event))
    body.timestamp = rfc3339(event.timestamp)
    for name, value in trimmed_fields(event, content).items():
        setattr(body, name, value)
    if getattr(body, "tool_kind", None) == "shell" and body.command == body.arguments.get(
        "command"
    ):
        body.command = None
    if getattr(body, "output", None):
        body.output_from = _excerpt(body.output, *_output_source(body))
        if body.output_from:
            body.output = None
    return _encode(body)


def decode_event(name: str, body: bytes) -> Event | None:
    """Return a stored event, whole, or `None` if this release cannot read it."""
    try:
        event = _decoder(name).decode(body)
        if isinstance(event, AfterToolExecution | ToolError) and event.output is None:
            excerpt = _decode_references(body).output_from
            if excerpt:
                force_setattr(event, "output", excerpt.text_in(event))
    except _UNREADABLE:
        return None
    return with_command_and_paths(event)


def decode_json_form(name: str, body: bytes) -> dict[str, Any]:
    """Return a stored event's JSON form, with every field. Raise if the body is not JSON."""
    stored = _decode_json(body)
    form = {**_empty_form(name), **stored}
    event: Any = decode_event(name, body) if "tool_kind" in form else None
    if event is not None:
        form.update(command=event.command, paths=event.paths)
        if form.pop("output_from", None):
            form["output"] = event.output
    return form


def _output_source(body: Any) -> tuple[str, KeyPath]:
    """A Python tool's `output` is its `result` as JSON, unless that holds a text."""
    if body.output.startswith(("{", "[")) and isinstance(
        getattr(body, "result", None), dict | list
    ):
        as_json = as_text(body.result)
        if as_json.startswith(body.output[:_SHORTEST_REPEAT]):
            return as_json, ("result",)
    return longest_outcome_text(body)


def _excerpt(text: str, source: str, path: KeyPath) -> _Excerpt | None:
    """Return `text` as the head and the tail that it shares with `source`, if it shares either."""
    if len(text) < _SHORTEST_REPEAT:
        return None
    start = source.find(text)
    if start >= 0:
        return _Excerpt(path, (start, start + len(text)))
    start, head = _find_head(text, source)
    end, tail = _find_head(text[head:][::-1], source[::-1])
    if not head and not tail:
        return None
    end = len(source) - end
    return _Excerpt(path, (start, start + head), text[head : len(text) - tail], (end - tail, end))


def _find_head(text: str, source: str) -> tuple[int, int]:
    """Return where `source` repeats the start of `text`, and for how many characters."""
    start = source.find(text[:_SHORTEST_REPEAT])
    if start < 0:
        return 0, 0
    sizes = range(1, len(text) + 1)
    return start, bisect(sizes, False, key=lambda size: not source.startswith(text[:size], start))


@cache
def _stored_type(kind: type[Event]) -> type[msgspec.Struct]:
    """Return a struct that encodes as an event does, with its name and without its empty fields."""
    fields = [
        (field.name, Any, field.default if isinstance(field.default, list | dict) else None)
        for field in msgspec.structs.fields(kind)
    ]
    fields.append(("output_from", Any, None))
    return msgspec.defstruct(
        kind.__name__, fields, tag=True, tag_field="event", omit_defaults=True, gc=False
    )


@cache
def _empty_form(name: str) -> dict[str, Any]:
    fields = msgspec.structs.fields(BY_NAME[name]) if name in BY_NAME else ()
    defaults = {f.name: None if f.default is msgspec.NODEFAULT else f.default for f in fields}
    return {"event": name, **defaults}


@cache
def _decoder(name: str) -> "msgspec.json.Decoder[Event]":
    return msgspec.json.Decoder(BY_NAME[name])
