"""The report's tables on the page: each cell has a value to sort by, and each row a link."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from observers.report import timeline
from observers.report.formats import NumberCell, TimeCell, duration_cell
from observers.report.tables import Row, Summary, Table, View, tables

#: A column with no longer text than this is never truncated.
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
    #: `figure`, `short`, or `text`. Only `text` may be truncated.
    kind: str


class Line(NamedTuple):
    cells: Sequence[str]
    #: What each cell is sorted by, if not by its text.
    values: Sequence[float | None]
    link: str | None
    #: Whether it is the total, which stays last when the table is sorted.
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


def _sessions(table: Table, summary: Summary) -> Table:
    """Rearrange the sessions for the page: latest first, prompt first, and with waiting time."""
    view, rows = View(summary, everything=False), []
    for row, session in zip(table.rows, table.about, strict=True):
        cells, waited = dict(zip(table.head, row, strict=True)), session["waiting_ms"]
        cells["Prompt"] = cells["Prompt"] or "(no prompt)"
        cells["Waiting"] = (
            NumberCell("unknown") if waited is None else duration_cell(waited or None)
        )
        cells["Session"] = view.session(session["session_id"])
        rows.append([cells[name] for name in _SESSIONS])
    return table._replace(head=_SESSIONS, rows=rows[::-1], about=table.about[::-1])


def _column(table: Table, n: int) -> Column:
    cells = [row[n] for row in table.rows]
    if any(isinstance(cell, TimeCell) for cell in cells):
        kind = "short"
    elif any(isinstance(cell, NumberCell) for cell in cells):
        kind = "figure"
    else:
        kind = "short" if n and all(len(cell) <= _SHORT for cell in cells) else "text"
    return Column(table.head[n], kind)


def _build(table: Table, links: "_Links") -> PageTable:
    columns = [_column(table, n) for n in range(len(table.head))]
    linked = next((table.head.index(name) for name in _LINKED if name in table.head), 0)
    lines = []
    for n, row in enumerate(table.rows):
        is_sum = 0 < n == len(table.rows) - 1 and row[linked] == _SUMS.get(table.title)
        link = None if is_sum else links.of(table, n)
        values = [cell.value if isinstance(cell, NumberCell) else None for cell in row]
        lines.append(Line(row, values, link, is_sum))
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
        """Return the link from a table's row into the timeline, if the timeline has the target."""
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
