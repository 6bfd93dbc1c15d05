"""The report's tables on the page: each cell has a value to sort by, and each row a link."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from observers.report import timeline
from observers.report.formats import duration
from observers.report.tables import Row, Summary, Table, View, tables

_AMOUNT = r"(\d{1,3}(?:,?\d{3}){0,9}(?:\.\d+)?) ?(ms|s|m|h|)"
_FIGURE = re.compile(rf"(?:<?\$)?{_AMOUNT}(?:(?<=[mh]) {_AMOUNT})?(?: \+ unknown)?")
_UNITS = {"": 1, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
#: What a column of figures says where it has none.
_NO_FIGURE = {"-", "unknown", "unfinished", "interrupted", "error", "denied"}
#: The columns of times, and the key of each in the summary.
_TIMES = {"When": "timestamp", "Started": "first"}
#: A column with no longer text than this is never cut.
_SHORT = 12

#: For a table whose rows add up many of the timeline's: the filters that show those. The row's
#: first cell takes the place of `{}`.
_FILTERS = {
    "Skills, and the turns that used them": {"event": "SkillInvoked", "text": '"name={}"'},
    "Observers": {"skill": "{}"},
    "Time by tool": {"text": '"tool_name={}"'},
    "Tokens and cost": {"text": '"model={}"'},
    "Permissions": {"text": '"tool_name={}" Permission'},
}
_ACTIVITIES = {
    "Turns": "AfterConversationTurn",
    "Model calls": "AfterModelCall",
    "Tool calls": "AfterToolExecution",
    "Sub-agents": "AfterSubAgentExecution",
    "Compactions": "AfterCompaction",
    "Model switches": "ModelSwitch",
    "Restores": "SessionRestore",
    "Rollbacks": "SessionRollback",
    "Agent errors": "AgentError",
    "Crashes": "AppCrash",
}
#: The column that holds a row's link, where that is not the first.
_LINKED = ("Prompt", "Slowest turns", "File", "Text", "Target")
_SESSIONS = (
    *("Prompt", "Project", "Agent", "Started", "Length", "Waiting"),
    *("Turns", "Errors", "Cost", "Session"),
)
_SUMS = {"Tokens and cost": "Total", "Where the time went": "All turns"}


class Column(NamedTuple):
    name: str
    #: `figure`, `short`, or `text`, which alone may be cut.
    kind: str


class Line(NamedTuple):
    cells: Sequence[str]
    #: What each cell is sorted by, if not by its text.
    values: Sequence[float | None]
    link: str | None
    #: Whether it adds up the others, and so stays last.
    is_sum: bool


class PageTable(NamedTuple):
    title: str
    columns: list[Column]
    lines: list[Line]
    linked: int
    note: str


def page_tables(summary: Summary, rows: list[timeline.TimelineRow]) -> list[PageTable]:
    """Return the tables of the text report, whole, with links to `rows`."""
    links = _Links(summary, rows)
    whole = tables(summary, everything=True)
    return [_build(_sessions(t, summary) if t.title == "Sessions" else t, links) for t in whole]


def value_of(figure: str) -> float | None:
    """Return the number that a count, a cost or a duration stands for."""
    if not (found := _FIGURE.fullmatch(figure)):
        return None
    parts = (found.group(1, 2), found.group(3, 4))
    return sum(float(number.replace(",", "")) * _UNITS[unit] for number, unit in parts if number)


def _sessions(table: Table, summary: Summary) -> Table:
    """The latest comes first. A page has room to lead with the prompt, and to show waiting."""
    view, rows = View(summary, everything=False), []
    for row, session in zip(table.rows, table.about, strict=True):
        cells, waited = dict(zip(table.head, row, strict=True)), session["waiting_ms"]
        cells["Prompt"] = cells["Prompt"] or "(no prompt)"
        cells["Waiting"] = "unknown" if waited is None else duration(waited or None)
        cells["Session"] = view.session(session["session_id"])
        rows.append([cells[name] for name in _SESSIONS])
    return table._replace(head=_SESSIONS, rows=rows[::-1], about=table.about[::-1])


def _build(table: Table, links: "_Links") -> PageTable:
    columns, values = [], []
    for n, name in enumerate(table.head):
        cells = [row[n] for row in table.rows]
        figures = [*map(value_of, cells)]
        named = (
            name in table.words or name == "Session" or (n == 0 and name not in ("Took", "Edits"))
        )
        if name in _TIMES and table.about:
            kind = "short"
            figures = [datetime.fromisoformat(row[_TIMES[name]]).timestamp() for row in table.about]
        elif not named and all(
            f is not None or c in _NO_FIGURE for f, c in zip(figures, cells, strict=True)
        ):
            kind = "figure"
        else:
            kind = "short" if n and all(len(cell) <= _SHORT for cell in cells) else "text"
            figures = [None] * len(cells)
        columns.append(Column(name, kind))
        values.append(figures)
    linked = next((table.head.index(name) for name in _LINKED if name in table.head), 0)
    lines = []
    for n, row in enumerate(table.rows):
        is_sum = 0 < n == len(table.rows) - 1 and row[linked] == _SUMS.get(table.title)
        link = None if is_sum else links.of(table, n)
        lines.append(Line(row, [column[n] for column in values], link, is_sum))
    return PageTable(table.title, columns, lines, linked, table.note)


class _Links:
    def __init__(self, summary: Summary, rows: list[timeline.TimelineRow]) -> None:
        self._files = summary["files"]
        self._offered = {name for row in rows for name in (*row.events, *row.skills)}
        self._numbers: dict[object, int] = {}
        for number, row in enumerate(rows):
            keys: list[object] = [*row.ids, (row.kind, row.session, row.stamp)]
            self._numbers.update(dict.fromkeys(keys, number))
            if row.details.get("record") == "notification":
                self._numbers[row.session, row.stamp, row.details["skill"]] = number
            elif row.name == "PermissionResolved":
                self._numbers[row.session, row.stamp, None] = number

    def of(self, table: Table, n: int) -> str | None:
        """Return where a table's row leads, unless the timeline has no such place."""
        first = table.rows[n][0]
        if table.about:
            number = self._numbers.get(_key(table.title, table.about[n]))
            return None if number is None else f"#at={number}"
        if table.title == "Files changed":
            filters = {"event": "AfterFileEdit", "text": f'"path={self._files[n]["path"]}"'}
        elif table.title == "Activity" and first in _ACTIVITIES:
            filters = {"event": _ACTIVITIES[first]}
        elif table.title in _FILTERS and not table.rows[n][2].startswith("never"):
            filters = {key: form.format(first) for key, form in _FILTERS[table.title].items()}
        else:
            return None
        chosen = {filters[key] for key in ("event", "skill") if key in filters}
        return f"#{urlencode(filters)}" if chosen <= self._offered else None


def _key(title: str, about: Row) -> object:
    if event_id := about.get("event_id") or about.get("chain_id"):
        return event_id
    if title in ("Notifications", "Latest decisions"):
        return about["session_id"], about["timestamp"], about.get("skill")
    if "timestamp" in about:
        return "turn", about["session_id"], about["timestamp"]
    return "session", about["session_id"], ""
