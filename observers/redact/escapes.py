"""Lines as they read once their colour codes are gone and their escapes are spelt out."""

import re
from bisect import bisect_right
from collections.abc import Iterator

_ESCAPE = re.compile(
    rb"(?:\x1b|\\\\?(?:x1[bB]|033|u001[bB]|e))\[[0-9;?]{0,40}+[A-Za-z]"
    rb"|\\{1,4}+(?:(?P<letter>[nrt])|(?:x|u00)(?P<code>[0-7][0-9a-fA-F]))"
    rb"|%(?P<percent>[0-7][0-9a-fA-F])"
)
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_AS_MARKS = bytes.maketrans(b"\x1b%", b"\\\\")


class PlainLine:
    """One line without its escapes, as `text`, and the way back to where its parts stood."""

    def __init__(self, whole: bytes, start: int, end: int) -> None:
        # Each piece of `text` begins at an offset in it, and came from an offset in `whole`.
        self._offsets, self._origins, pieces = [0], [start], []
        for escape in _ESCAPE.finditer(whole, start, end):
            code = escape["code"] or escape["percent"]
            meant = bytes([int(code, 16)]) if code else _LETTERS.get(escape["letter"], b"")
            pieces.append(whole[start : escape.start()] + meant)
            start = escape.end()
            self._offsets.append(self._offsets[-1] + len(pieces[-1]))
            self._origins.append(start)
        self.text = b"".join([*pieces, whole[start:end]])

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """Return where this part of `text` stood, without a colour code just outside it."""
        return self._origin(start), self._origin(end - 1) + 1

    def _origin(self, offset: int) -> int:
        piece = bisect_right(self._offsets, offset) - 1
        return self._origins[piece] + offset - self._offsets[piece]


def plain_lines(whole: bytes) -> Iterator[PlainLine]:
    """Yield each line that has an escape."""
    marks, end = whole.translate(_AS_MARKS) + b"\n", 0
    while (mark := marks.find(b"\\", end)) >= 0:
        start, end = marks.rfind(b"\n", 0, mark) + 1, marks.index(b"\n", mark)
        if _ESCAPE.search(whole, mark, end):
            yield PlainLine(whole, start, end)
