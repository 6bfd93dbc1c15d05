"""Find what can still be read in a damaged line of JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

#: A crash can leave zeros in a file, and an editor a byte order mark.
_PADDING = re.compile(r"(?:[\0 \t\r\n]|\xef\xbb\xbf)*")
_PATH = re.compile(r"\$(?:\.[\w$]+|\[\d+\])+")
_PATH_STEP = re.compile(r"\.([\w$]+)|\[(\d+)\]")
#: Each failure may scan the rest of the line. A cut row causes one for each level of its nesting.
_MAX_FAILURES = 100
_DECODER = json.JSONDecoder(parse_int=str)


def split(line: bytes) -> Iterator[tuple[int, int, bool]]:
    """Yield the start and end of each piece of a line, and whether it is a whole JSON object."""
    text = line.decode("latin-1")  # So that an index of the text is one of the bytes.
    position = _after_padding(text, 0)
    while position < len(text):
        start, end = _next_object(text, position)
        if start > position:
            yield position, start, False
        if end > start:
            yield start, end, True
        position = _after_padding(text, end)


def drop_field(data: Any, path: str) -> bool:
    """Delete the value at a path such as `$.message.content[0]`. Say whether there was one."""
    if not _PATH.fullmatch(path):
        return False
    *parents, last = (name or int(index) for name, index in _PATH_STEP.findall(path))
    for key in parents:
        data = data[key]
    del data[last]
    return True


def _next_object(text: str, position: int) -> tuple[int, int]:
    """Return the start and end of the next whole row, or the end of the text twice."""
    start, failures = position, 0
    while start >= 0 and failures < _MAX_FAILURES:
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            end, failures = start + 1, failures + 1
        else:
            # An object inside a cut row is followed by more of that row.
            nested = start > position and text.startswith((",", "]", "}"), end)
            if isinstance(value, dict) and not nested:
                return start, end
        start = text.find('{"', end)
    return len(text), len(text)


def _after_padding(text: str, position: int) -> int:
    padding = _PADDING.match(text, position)
    return padding.end() if padding else position
