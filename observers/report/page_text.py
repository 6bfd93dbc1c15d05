"""Make untrusted text and numbers safe to show on the page."""

import re
from typing import Any

from observers.util.text import printable

# Terminal codes for colours, erasing a line, and links. Truncated text may end inside one.
_STYLING = re.compile(
    r"\x1b(?:\[[0-9;:]*[mK]|\(B|\]8;[^\x07\x1b]*(?:\x07|\x1b\\)|\[?[0-9;:]*(?=\.\.\.\Z))"
)
_LINE_END = re.compile("\r+\n?")
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05f2\u0620-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# Not the two overrides, which would reverse Latin text.
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")
_WORD_MARKS = "\u200b\u2060"
_EXACT_IN_JAVASCRIPT = 2**53


def readable(text: str) -> str:
    """Drop colour codes, and escape what is invisible unless the line's language needs it."""
    if text.isprintable():
        return text
    lines = _LINE_END.sub("\n", _STYLING.sub("", text)).split("\n")
    return "\n".join(line if line.isprintable() else _line(line) for line in lines)


def readable_json(value: Any) -> Any:
    """Return JSON data with readable texts, and text for integers that JavaScript would round."""
    if isinstance(value, str):
        return readable(value)
    if isinstance(value, dict):
        return {printable(key): readable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(readable_json, value)]
    return str(value) if type(value) is int and abs(value) >= _EXACT_IN_JAVASCRIPT else value


def _line(line: str) -> str:
    keep = "\t"
    if _RIGHT_TO_LEFT.search(line):
        keep += _DIRECTION_MARKS
    if _UNSPACED.search(line):
        keep += _WORD_MARKS
    return printable(line, keep)
