"""Reading files that an untrusted project may have written, at a cost in line with their size."""

import re
from pathlib import Path
from typing import Any

from observers.util import files, text

MAX_SETTINGS_BYTES = 8 << 20
# tomllib takes memory by the square of a dotted key's parts, about 1 KB for each table, and over
# 100 bytes for each digit of a number.
MAX_KEY_PARTS = 32
MAX_TOML_ITEMS = 100_000
MAX_WORD_CHARS = 1000

# A string may be left open, so that no text is scanned twice. tomllib reads no further than that.
_TOML_TOKEN = r"""(?x)
      \"\"\" (?: [^"\\]++ | \\[\s\S] | (?!\"\"\")" )*+ "{0,5}
    | ''' (?: [^']++ | (?!''')' )*+ '{0,5}
    | " (?: [^"\\\n]++ | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# .*
    | (?P<word> \w++ )
    | (?P<item> [.\[{,=] )
"""


class PastLimit(ValueError):
    """A file that was refused unparsed. Its message is the cause, and `line` is where, if known."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"{cause} (at line {line})" if line else cause)
        self.cause, self.line = cause, line


def read_text(path: str | Path, limit: int = MAX_SETTINGS_BYTES) -> str:
    """Return a regular file's text. Raises `OSError`, or `PastLimit` if it is too large."""
    data = files.read_regular(path, limit + 1)
    if len(data) > limit:
        raise PastLimit(f"it is past the limit of {limit >> 20} MiB")
    return text.from_bytes(data)


def parse_toml(source: str) -> dict[str, Any]:
    """Return TOML as data. Raises `PastLimit`, or another `ValueError` if it is not TOML."""
    import tomllib

    _check_toml(source)
    try:
        return tomllib.loads(source)
    except RecursionError:
        raise PastLimit("it is nested too deeply") from None


def _check_toml(source: str) -> None:
    items, parts = 0, 1
    for token in re.finditer(_TOML_TOKEN, source):
        if token.lastgroup == "item":
            items += 1
            parts = parts + 1 if token[0] == "." else 1
        if parts > MAX_KEY_PARTS:
            cause = f"a dotted key is past the limit of {MAX_KEY_PARTS} parts"
        elif items > MAX_TOML_ITEMS:
            cause = f"it is past the limit of {MAX_TOML_ITEMS:,} keys, tables and list items"
        elif token.lastgroup == "word" and len(token[0]) > MAX_WORD_CHARS:
            cause = f"a number or bare key is past the limit of {MAX_WORD_CHARS:,} characters"
        else:
            continue
        raise PastLimit(cause, source.count("\n", 0, token.start()) + 1)
