"""What a report's tables are made of."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from observers.report.formats import brief, local_time

Summary = dict[str, Any]
Row = dict[str, Any]
#: How many rows of a list that grows with the journal are shown, unless all are asked for.
MAX_ROWS = 15
_SHORT_ID, _WHOLE_ID = 8, 16


class Table(NamedTuple):
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    #: The columns that may be cut where there is no room, the one to give way first at the front.
    words: Sequence[str] = ()
    #: How many of the last columns go under each row, in a terminal.
    below: int = 0
    #: Where each row tells of one session or moment: the summary's rows, for the page's links.
    about: Sequence[Row] = ()
    #: The columns that hold files' paths, whose ends say the most.
    paths: Sequence[str] = ()


class View:
    """A summary, and how much of it to show."""

    def __init__(self, summary: Summary, everything: bool) -> None:
        self.summary, self.everything = summary, everything
        self.most = None if everything else MAX_ROWS
        ends = (summary["totals"]["first"], summary["totals"]["last"])
        self._one_day = len({local_time(end)[:10] for end in ends if end}) == 1
        self._starts = Counter(s["session_id"][:_SHORT_ID] for s in summary["sessions"])

    def latest(self, rows: list[Row]) -> tuple[list[Row], str]:
        """Return the rows to show, and a note on the rest."""
        if self.everything or len(rows) <= MAX_ROWS:
            return rows, ""
        return rows[-MAX_ROWS:], f"The latest {MAX_ROWS} of {len(rows):,}; --all shows more."

    def when(self, timestamp: str) -> str:
        return local_time(timestamp, "%H:%M" if self._one_day else "%m-%d %H:%M")

    def session(self, name: str | None) -> str:
        """Return enough of a session's id to name it by."""
        if self.everything or not name or len(name) <= _WHOLE_ID:
            return name or "-"
        return name[:_SHORT_ID] if self._starts[name[:_SHORT_ID]] == 1 else name


def numbers(row: Row, *keys: str) -> list[str]:
    return [f"{row[key]:,}" for key in keys]


def said(text: object) -> str:
    """Return as much of anybody's text as a cell has use for."""
    return brief(text, 200)


def place(project: str | None, branch: str | None) -> str:
    """Return `shop (main)`."""
    name = os.path.basename(project or "") or project or "-"
    return f"{name} ({branch})" if branch else name
