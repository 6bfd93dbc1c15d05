"""What the page's tables are sorted by."""

from datetime import datetime

import pytest

from observers.report import summarize
from observers.report.page_links import Links
from observers.report.page_tables import page_tables
from observers.report.tables import View
from tests.report.story import call, journal, working_session
from tests.report.week import week


def tables():
    return page_tables(View(summarize()), Links([]))


def cells(title, name):
    """Return the text and the value of each cell of a column."""
    [table] = [table for table in tables() if table.title == title]
    n = [column.name for column in table.columns].index(name)
    return [(line.cells[n], line.values[n]) for line in table.lines]


def test_a_cell_has_the_exact_value_that_its_text_rounds(project):
    journal(project, week())
    sessions = summarize()["sessions"][::-1]
    for name, key in {"Length": "duration_ms", "Turns": "turns", "Cost": "known_cost_usd"}.items():
        assert [value for _, value in cells("Sessions", name)] == [s[key] for s in sessions]
    started = [datetime.fromisoformat(session["first"]).timestamp() for session in sessions]
    assert [value for _, value in cells("Sessions", "Started")] == started


@pytest.mark.parametrize("events", [week, working_session])
def test_each_number_has_a_value_and_a_missing_one_has_none(project, events):
    journal(project, events())
    for table in tables():
        for line in table.lines:
            for column, text, value in zip(table.columns, line.cells, line.values, strict=True):
                if column.kind == "figure":
                    assert (value is not None) == any(map(str.isdigit, text)), (column, text)
                elif text.isdigit():
                    assert column.name in ("Scores", "Session")


def test_text_that_looks_like_a_number_has_no_value(project):
    journal(project, call("42", command="12 ms"))
    assert cells("Slowest calls", "Tool") == [("42", None)]
    assert cells("Slowest calls", "Target") == [("12 ms", None)]
