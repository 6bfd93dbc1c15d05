"""Text on its way in from users' files, and on its way out to a terminal."""

import codecs
import json
import re
from collections.abc import Iterable

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
# Controls, line separators, marks that hide or reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


def sniff_encoding(start: bytes) -> str:
    """Name the Unicode encoding of a file that begins with `start`."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Our files begin with ASCII, so zero bytes give away UTF-16 that has no mark.
    if start[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if start[0:3:2] == b"\0\0" else "utf-8"


def decode(data: bytes) -> tuple[str, bool]:
    """Return a file's text with `\\n` line ends, and whether its encoding was a guess."""
    encoding = sniff_encoding(data)
    try:
        text, guessed = data.decode(encoding), False
    except UnicodeDecodeError:
        text, guessed = data.decode("cp1252" if encoding == "utf-8" else encoding, "replace"), True
    text = text.lstrip("\ufeff")
    return re.sub("\r+\n|\r", "\n", text) if "\r" in text else text, guessed


def from_bytes(data: bytes) -> str:
    """Return the text of a file in UTF-8, UTF-16 or UTF-32, with `\\n` line ends.

    A byte of any other encoding becomes `UNREADABLE`, and the text around it is kept.
    """
    text = data.decode(json.detect_encoding(data), "replace").lstrip("\ufeff")
    return re.sub("\r+\n|\r", "\n", text) if "\r" in text else text


def printable(text: object, keep: str = "") -> str:
    """Escape each character that a terminal would obey or hide, but for those in `keep`."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], str(text))


def block(text: object) -> str:
    """Escape a message of several lines, and mark all but the first as a part of it."""
    return printable(text, keep="\n\t").rstrip("\n").replace("\n", "\n  | ")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest known word, or "" if none is near."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=0.5)
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else ""


def count(number: int, noun: str) -> str:
    """Return "1 event" or "1,024 events"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
