"""Printing: coloured in a terminal, plain in a pipe, and with control characters escaped."""

import json
import os
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from observers.util.text import block, printable

if TYPE_CHECKING:
    from observers.journal.entries import Record

TROUBLE = ("failure", "dropped")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def styled(text: str, colour: str | None, stream: TextIO | None = None) -> str:
    """Colour text that is already escaped, if it is going to a terminal that wants colour."""
    wanted = (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    if not (colour and wanted) or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_STYLES[colour]}m{text}\x1b[0m"


def say(text: object = "", colour: str | None = None) -> None:
    """Print one line of a result, on stdout."""
    print(styled(_one_line(text), colour))


def say_stderr(text: object, colour: str | None = "yellow") -> None:
    """Print one line of explanation, on stderr, so that stdout can be piped."""
    sys.stdout.flush()
    print(styled(_one_line(text), colour, sys.stderr), file=sys.stderr)


def say_stderr_block(text: object, colour: str | None = "red") -> None:
    """Print an explanation that may have several lines, such as an error or a traceback."""
    for line in block(text).split("\n"):
        say_stderr(line, colour)


def _one_line(text: object) -> str:
    """Escape line breaks, so that text cannot fake a line. Blank lines around it stay."""
    whole = str(text)
    line = whole.strip("\n")
    return whole.replace(line, printable(line, keep="\t"), 1)


class ProgressLine:
    """Progress on stderr: one line that updates in a terminal, and a line every 2 s in a log."""

    def __init__(self, label: str, unit: str, per_unit: float = 1) -> None:
        self._label, self._unit, self._per_unit = label, unit, per_unit
        self._is_terminal = sys.stderr.isatty()
        self._shown_at = 0.0 if self._is_terminal else time.monotonic()
        self._width = 0

    def show(self, done: int, total: int) -> None:
        if time.monotonic() - self._shown_at <= (0.1 if self._is_terminal else 2):
            return
        self._shown_at = time.monotonic()
        form = ",.0f" if self._per_unit == 1 else ",.1f"
        amounts = f"{done / self._per_unit:{form}} of {total / self._per_unit:{form}}"
        line = f"{self._label}: {amounts} {self._unit} ({min(done / max(total, 1), 1):.0%})"
        self._width = max(self._width, len(line))
        print(line, end="\r" if self._is_terminal else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_terminal and self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)


def say_diff(lines: Iterable[str]) -> None:
    for line in lines:
        say(line, _DIFF_COLOURS.get(line[:1]))


def say_json(value: object, indent: int | None = None) -> None:
    """Print JSON in ASCII, which no terminal can misread."""
    print(json.dumps(value, indent=indent).replace("\x7f", "\\u007f"))


def do_not_log_failures() -> None:
    """Keep the log from repeating, on stderr, the failures that a command prints itself."""
    import logging

    logging.getLogger("observers").addFilter(lambda r: not r.getMessage().startswith("Observer "))


def describe_record(record: "Record") -> str:
    """Return a record as one line, escaped and coloured."""
    data = record.data
    fields = " ".join(f"{key}={json.dumps(item, ensure_ascii=False)}" for key, item in data.items())
    if record.kind == "failure" and "error_type" in data:
        fields = f"{data['error_type']}: {data.get('error')}"
    kind = styled(printable(record.kind), "red" if record.kind in TROUBLE else "green")
    return f"{kind} {printable(fields)}".rstrip()
