"""Text on its way in from users' files, and on its way out to a terminal."""

import re
from collections.abc import Iterable

UNREADABLE = "\N{REPLACEMENT CHARACTER}"
# Controls, line separators, marks that hide or reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


def from_bytes(data: bytes) -> str:
    """Return the text of a file in UTF-8, UTF-16 or UTF-32, with `\\n` line ends.

    A byte of any other encoding becomes `UNREADABLE`, and the text around it is kept.
    """
    import json  # Or every host would load it at its start.

    text = data.decode(json.detect_encoding(data), "replace").lstrip("\ufeff")
    # Without the lookbehind, a run of CRs would be scanned again from each of them.
    return re.sub("(?<!\r)\r+\n|\r", "\n", text) if "\r" in text else text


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


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return "1 event" or "1,024 events"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
