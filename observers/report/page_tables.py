"""The report's tables on the page: each cell has a value to sort by, and each row a link."""

from collections.abc import Sequence
from typing import NamedTuple

from observers.report.formats import NumberCell, TimeCell, duration_cell
from observers.report.page_links import Links, link_to
from observers.report.tables import Summary, Table, View, tables
from observers.report.timeline import TimelineRow

#: A column with no longer text than this is never truncated.
_SHORT = 12
#: The columns of names, which wrap where other text would be truncated.
_NAMES = ("Model", "Tool", "Skill", "Observer", "Agent")

#: For a table whose rows add up many of the timeline's: the filter that shows those. Its value
#: is the row's first cell.
_FILTERS = {
    "Skills, and the turns that used them": "used",
    "Observers": "skill",
    "Time by tool": "tool",
    "Tokens and cost": "model",
    "Permissions": "permission",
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
    #: `figure`, `short`, `name` or `text`. Only `text` may be truncated.
    kind: str


class Line(NamedTuple):
    cells: Sequence[str]
    #: What each cell is sorted by, if not by its text.
    values: Sequence[float | None]
    link: str | None
    #: Whether it is the total, which stays last when the table is sorted.
    is_sum: bool
    #: The indexes of the cells that are paths, which are truncated at the start.
    paths: Sequence[int]
    session: str | None


class PageTable(NamedTuple):
    title: str
    columns: list[Column]
    lines: list[Line]
    linked: int
    note: str


def page_tables(view: View, links: Links) -> list[PageTable]:
    """Return the tables of the text report, whole, with links into the timeline."""
    summary = view.summary
    arranged = (_sessions(t, view) if t.title == "Sessions" else t for t in tables(summary))
    return [_build(_without_empty_columns(table), summary, links) for table in arranged]


def _sessions(table: Table, view: View) -> Table:
    """Rearrange the sessions for the page: latest first, prompt first, and with waiting time."""
    rows = []
    for row, session in zip(table.rows, table.about, strict=True):
        cells, waited = dict(zip(table.head, row, strict=True)), session["waiting_ms"]
        cells["Prompt"] = cells["Prompt"] or "(no prompt)"
        cells["Waiting"] = (
            NumberCell("unknown") if waited is None else duration_cell(waited or None)
        )
        cells["Session"] = view.session(session["session_id"])
        rows.append([cells[name] for name in _SESSIONS])
    return table._replace(head=_SESSIONS, rows=rows[::-1], about=table.about[::-1])


def _without_empty_columns(table: Table) -> Table:
    kept = [n for n, name in enumerate(table.head) if name in _LINKED or _is_filled(table, n)]
    rows = [[row[n] for n in kept] for row in table.rows]
    return table._replace(head=[table.head[n] for n in kept], rows=rows)


def _is_filled(table: Table, n: int) -> bool:
    return n == 0 or any(row[n] for row in table.rows)


def _column(table: Table, n: int) -> Column:
    cells = [row[n] for row in table.rows]
    if any(isinstance(cell, TimeCell) for cell in cells):
        kind = "short"
    elif any(isinstance(cell, NumberCell) for cell in cells):
        kind = "figure"
    elif all(len(cell) <= _SHORT for cell in cells):
        kind = "short"
    else:
        kind = "name" if table.head[n] in _NAMES else "text"
    return Column(table.head[n], kind)


def _build(table: Table, summary: Summary, links: Links) -> PageTable:
    head = table.head
    linked = next((head.index(name) for name in _LINKED if name in head), 0)
    lines = []
    for n, row in enumerate(table.rows):
        cells, paths = list(row), [head.index(name) for name in table.paths if name in head]
        is_sum = 0 < n == len(table.rows) - 1 and row[linked] == _SUMS.get(table.title)
        about = table.about[n] if n < len(table.about) else None
        target = links.row_of(about) if about else None
        if target and "Target" in head:
            _show_target(target, cells, paths, head.index("Target"))
        link = link_to(target) if target else None if is_sum else _filter(table, n, summary, links)
        values = [cell.value if isinstance(cell, NumberCell) else None for cell in row]
        session = about["session_id"] if about and table.title == "Sessions" else None
        lines.append(Line(cells, values, link, is_sum, paths, session))
    columns = [_column(table, n) for n in range(len(head))]
    return PageTable(table.title, columns, lines, linked, table.note)


def _show_target(call: TimelineRow, cells: list[str], paths: list[int], n: int) -> None:
    """Show a call's target as the timeline does, where a path is whole."""
    cells[n] = call.target
    if call.target_is_path:
        paths.append(n)


def _filter(table: Table, n: int, summary: Summary, links: Links) -> str | None:
    """Return the link to the timeline's rows that a table's row adds up."""
    first = table.rows[n][0]
    if table.title == "Files changed":
        return links.to_filter(file=summary["files"][n]["path"])
    if table.title == "Edits outside the project":
        edited = summary["outside_edits"][n]
        return links.to_filter(file=edited["path"], project=edited["project"])
    if table.title == "Projects":
        return links.to_filter(project=summary["projects"][n]["project"])
    if table.title == "Permission requests by command":
        group = summary["permissions"]["commands"][n]
        return links.to_filter(request=group["command"] or "".join(group["tools"]))
    if table.title == "Activity":
        return links.to_filter(event=_ACTIVITIES.get(first))
    if table.title in _FILTERS:
        return links.to_filter(**{_FILTERS[table.title]: "" if first == "-" else first})
    return None
