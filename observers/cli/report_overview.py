"""The default report: what a person asks first, in at most `MAX_LINES` lines."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path

from observers.cli import columns
from observers.cli.report_attention import needs_attention
from observers.cli.report_text import heading, paragraph, section, table_lines, titled
from observers.cli.report_work import work_by_project
from observers.journal import database
from observers.journal.short_ids import short_id
from observers.report import tables
from observers.report.formats import duration, text_cell
from observers.report.tables import Summary, Table, View
from observers.util.text import count

MAX_LINES = 80
#: The most rows that a list has, other than that of the work done.
_MAX_ROWS = 5
#: The other lists get fewer rows until the work done has this many lines, if it needs them.
_WORK_LINES = 32
_FOOTER = "More: --all for every table, --html FILE for a page, `observers show SESSION`."


def overview(summary: Summary, journal: Path) -> list[str]:
    """Return the lines of the default report. They leave room for its warnings on stderr."""
    with database.opened(journal) as connection:
        shorten = cache(partial(short_id, connection)) if connection else None
        return _fitted(View(summary, shorten=shorten))


def _fitted(view: View) -> list[str]:
    summary, footer = view.summary, ["", *paragraph(_FOOTER, "dim")]
    warned = sum(len(paragraph(warning)) for warning in summary["warnings"])
    limit = MAX_LINES - len(footer) - min(warned, MAX_LINES // 4)
    wanted = len(_work(view, _WORK_LINES))
    for rows in range(_MAX_ROWS, 0, -1):
        above = [*heading(summary), *needs_attention(view, rows)]
        below = [*_cost(view, rows), *_failures(view, rows), *_requests(view, rows)]
        below += _time(view, rows)
        room = limit - len(above) - len(below)
        if room >= wanted:
            break
    # Only in a very narrow terminal, where all text wraps, is there anything to cut here.
    return [*[*above, *_work(view, max(room, _WORK_LINES // 2)), *below][:limit], *footer]


def _work(view: View, room: int) -> list[str]:
    """Return what was done, in at most `room` lines."""
    if len(view.summary["sessions"]) > 1:
        return work_by_project(view, room)
    [asked], [files] = tables.asked(view), tables.files(view)
    changed = section(_first_rows(files, max(room // 3, room - len(asked.rows) - 8), "file"))
    rows = max(room - len(changed) - 4, 1)  # A blank line, the title, the head and a note.
    if rows < len(asked.rows):
        total = max(view.summary["totals"]["turns"], len(asked.rows))
        note = f"The latest {rows} of {total:,} turns: --all shows more."
        asked = asked._replace(rows=asked.rows[-rows:], note=note)
    return [*section(asked), *changed]


def _first_rows(table: Table, most: int, noun: str, *, has_total: bool = False) -> Table:
    """Return a table with `most` of its rows and its total, and a note on the rest."""
    listed = len(table.rows) - has_total
    if listed <= most:
        return table
    note = f"--all shows {count(listed - most, f'more {noun}')}. {table.note}"
    return table._replace(rows=[*table.rows[:most], *table.rows[listed:]], note=note)


def _cost(view: View, most: int) -> list[str]:
    [whole] = tables.usage(view)
    kept = [n for n, name in enumerate(whole.head) if not name.startswith("Cache")]
    rows = [[row[n] for n in kept] for row in whole.rows]
    table = Table("What it cost", [whole.head[n] for n in kept], rows, whole.note, ("Model",))
    return section(_first_rows(table, most, "model", has_total=True))


def _failures(view: View, most: int) -> list[str]:
    """Return the counts of errors, and the unresolved ones: the commonest, then the latest."""
    totals, chains = view.summary["totals"], view.summary["chains"]
    unresolved = [each for each in reversed(chains) if each["outcome"] != "resolved"]
    keys = [(each["target"] or each["tool"] or "(agent)", each["error"]) for each in unresolved]
    latest = dict(zip(reversed(keys), reversed(unresolved), strict=True))
    rows = [
        (f"{times:,}", view.session(latest[key]["session_id"]), *map(text_cell, key))
        for key, times in Counter(keys).most_common(most)
    ]
    more = len(latest) - len(rows)
    note = f"--all shows {count(more, 'more error')}." if more else ""
    head = ("Times", "Session", "Unresolved", "Error")
    table = Table("", head, rows, note, words=head[1:])
    calls = count(totals["tool_calls"], "tool call")
    facts = [
        totals["tool_errors"] and f"{totals['tool_errors']:,} of {calls} failed",
        totals["agent_errors"] and count(totals["agent_errors"], "agent error"),
        totals["crashes"] and count(totals["crashes"], "crash", "crashes"),
    ]
    resolved = len(chains) - len(unresolved)
    outcome = f". A retry resolved {count(resolved, 'error')}." if resolved else "."
    counted = paragraph(", ".join(filter(None, facts)) + outcome) if any(facts) else []
    return titled("What failed", [*counted, *table_lines(table)])


def _requests(view: View, most: int) -> list[str]:
    return section(_first_rows(tables.requests_by_command(view), most, "command"))


def _time(view: View, most: int) -> list[str]:
    """Return where the time went, and which tools and skills were used."""
    totals = view.summary["totals"]
    lines: list[str] = []
    if len(view.summary["sessions"]) <= 1:
        slowest = (_first_rows(t, most, "turn", has_total=True) for t in tables.time_spent(view))
        lines += chain.from_iterable(map(table_lines, slowest))
    elif totals["turn_ms"]:
        times = {name.lower(): totals["time"][key] for key, name in tables.TIME_PARTS.items()}
        parts = ", ".join(f"{name} {duration(ms)}" for name, ms in times.items() if ms)
        lines += paragraph(f"Turns took {duration(totals['turn_ms'])}: {parts}")
    for start, items in _lists(view.summary):
        if items:
            lines.append(columns.listing(start, items, columns.screen_width()))
    return titled("Time, tools and skills", lines)


def _lists(summary: Summary) -> Iterator[tuple[str, list[str]]]:
    tools = (
        f"{tool['name']} {duration(tool['total_ms'])}" if tool["timed"] else tool["name"]
        for tool in summary["tools"]
    )
    yield "Tools: ", list(tools)
    used = summary["skills"]["used"]
    yield "Skills: ", [f"{skill['name']} ({count(skill['uses'], 'use')})" for skill in used]
    yield "Never used: ", [skill["name"] for skill in summary["skills"]["never_used"]]
