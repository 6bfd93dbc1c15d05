"""Editing JSON, with comments or without, so that every byte we do not mean to change stays."""

import json
import re
from typing import Any, NamedTuple

# A string or comment that is left open runs to the end, so that no text is scanned twice.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_COMMENT = rf"(?s)//[^\r\n]*|/\*.*?\*/|({_STRING}|/\*.*)"
_TOKEN = re.compile(rf"{_STRING}|[{{}}\[\],:]|[^\s{{}}\[\],:]+", re.DOTALL)

Place = tuple[str | int, ...]


class _Node(NamedTuple):
    #: Where it begins, with its key if it has one, and where its value begins and ends.
    start: int
    value: int
    end: int
    children: list[tuple[str | int, "_Node"]]


def loads(text: str) -> Any:
    """Parse JSON that may have comments. This is far faster than `Document`."""
    return json.loads(_without_comments(text.removeprefix("\ufeff")))


class Document:
    """The text of a JSON object. Raises `json.JSONDecodeError` if `text` is not JSON."""

    def __init__(self, text: str, *, comments: bool) -> None:
        self._comments = comments
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._set(text)
        indented = re.search(r'(?m)^([ \t]+)"', self._bare)
        self._indent = indented[1] if indented else "  "

    def append(self, place: Place, value: object, key: str | None = None) -> None:
        """Add `value` to the end of the array at `place` or, under `key`, of the object."""
        parent = self._find(place)
        outer = self._margin(parent.start)
        last = parent.children[-1][1] if parent.children else None
        own_line = last and "\n" in self.text[parent.value : last.start]
        margin = self._margin(last.start) if last and own_line else outer + self._indent
        added = self._newline + margin + (f"{json.dumps(key)}: " if key else "")
        added += self._format(value, margin)
        # It goes after any comment on the last line, which belongs to what was there.
        at = len(self.text[: parent.end - 1].rstrip())
        if last:
            text = f"{self.text[: last.end]},{self.text[last.end : at]}{added}{self.text[at:]}"
        else:
            closing = "" if "\n" in self.text[at : parent.end] else self._newline + outer
            text = self.text[:at] + added + closing + self.text[at:]
        self._set(text)

    def replace(self, place: Place, value: object) -> None:
        node = self._find(place)
        new = self._format(value, self._margin(node.start))
        self._set(self.text[: node.value] + new + self.text[node.end :])

    def remove(self, place: Place) -> None:
        """Take out the value at `place`, with its key and its comma."""
        parent, node, text = self._find(place[:-1]), self._find(place), self.text
        start, end = len(text[: node.start].rstrip()), node.end
        commented = self._bare[start - 1] == " " and "//" in text[:start].rpartition("\n")[2]
        if commented and not re.match(r",?[ \t]*[\r\n]", text[end:]):
            start = node.start  # What follows must not become part of a comment.
        if node is not parent.children[-1][1]:
            comma = self._bare.index(",", end)
            text = text[:start] + text[end:comma] + text[comma + 1 :]
        elif len(parent.children) > 1:
            comma = self._bare.rindex(",", 0, node.start)
            text = text[:comma] + text[comma + 1 : start] + text[end:]
        elif (text[parent.value + 1 : start] + text[end : parent.end - 1]).strip():
            text = text[:start] + text[end:]
        else:
            text = text[: parent.value + 1] + text[parent.end - 1 :]
        self._set(text)

    def _set(self, text: str) -> None:
        # With the comments blanked, the standard parser validates it and positions stay the same.
        self.text = text
        self._bare = re.sub(r"\A\ufeff", " ", text)
        if self._comments:
            self._bare = _without_comments(self._bare)
        self.data: Any = json.loads(self._bare)
        tokens = list(_TOKEN.finditer(self._bare))[::-1]
        self._root = _node(tokens, tokens[-1].start())

    def _find(self, place: Place) -> _Node:
        node = self._root
        for step in place:
            node = dict(node.children)[step]  # Of a repeated key, the last counts.
        return node

    def _margin(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _format(self, value: object, margin: str) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return text.replace("\n", self._newline + margin)


def _without_comments(text: str) -> str:
    return re.sub(_STRING_OR_COMMENT, _blank, text)


def _blank(found: re.Match[str]) -> str:
    return found[1] or re.sub(r"[^\n]", " ", found[0])


def _node(tokens: list[re.Match[str]], start: int) -> _Node:
    """Take one value from the end of `tokens`, which are those of valid JSON, reversed."""
    first = last = tokens.pop()
    children: list[tuple[str | int, _Node]] = []
    if first[0] in ("{", "["):
        while tokens[-1][0] not in ("}", "]"):
            if children:
                tokens.pop()
            begins, key = tokens[-1].start(), len(children)
            if first[0] == "{":
                key = json.loads(tokens.pop()[0])
                tokens.pop()
            children.append((key, _node(tokens, begins)))
        last = tokens.pop()
    return _Node(start, first.start(), last.end(), children)
