"""Anybody's text and numbers, as the page shows them."""

import re
from typing import Any

from observers.util.text import printable

# A terminal's colours, its erasing of a line, and its links. A brief may end in the midst of one.
_STYLING = re.compile(
    r"\x1b(?:\[[0-9;:]*[mK]|\(B|\]8;[^\x07\x1b]*(?:\x07|\x1b\\)|\[?[0-9;:]*(?=\.\.\.\Z))"
)
_LINE_END = re.compile("\r+\n?")
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05f2\u0620-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# Not the two overrides, which turn Latin letters round.
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")
_WORD_MARKS = "\u200b\u2060"
_EXACT_IN_JAVASCRIPT = 2**53


def readable(text: str) -> str:
    """Drop colour codes, and escape what is invisible unless its line's script has use for it."""
    if text.isprintable():
        return text
    lines = _LINE_END.sub("\n", _STYLING.sub("", text)).split("\n")
    return "\n".join(line if line.isprintable() else _line(line) for line in lines)


def shown(value: Any) -> Any:
    """Return JSON data with readable texts, and text for integers that a script would round."""
    if isinstance(value, str):
        return readable(value)
    if isinstance(value, dict):
        return {printable(key): shown(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(shown, value)]
    return str(value) if type(value) is int and abs(value) >= _EXACT_IN_JAVASCRIPT else value


def _line(line: str) -> str:
    keep = "\t"
    if _RIGHT_TO_LEFT.search(line):
        keep += _DIRECTION_MARKS
    if _UNSPACED.search(line):
        keep += _WORD_MARKS
    return printable(line, keep)
