"""Finding one's way in the page of a week's sessions."""

import re

import pytest
from playwright.sync_api import expect

from observers import events as e
from observers.report import summarize
from observers.report.formats import cost
from tests.e2e.browser import browser, chosen, column, names, show, table
from tests.history.test_lasting import let_pass
from tests.report.story import at, call, journal, working_session
from tests.report.week import DEAREST, week
from tests.support import write_skill

__all__ = ["browser", "let_pass", "show"]


@pytest.fixture
def page(show):
    return show(week())


def in_view(page):
    return page.locator(".row").evaluate_all("rows => rows.map((row) => row.id)")[:25]


def test_the_dearest_session_is_found_by_sorting_and_leads_to_its_place(page):
    sessions = table(page, "Sessions")
    expect(sessions.locator("tbody tr")).to_have_count(30)
    sessions.get_by_role("button", name="Cost").click()
    dearest = sorted(summarize()["sessions"], key=lambda session: -session["cost_usd"])
    expect(column(page, "Sessions", "Cost")).to_have_text([*map(cost, dearest)])
    sessions.get_by_role("link").first.click()
    for fact in (DEAREST, "codex", "shop (main)", cost(dearest[0])):
        expect(sessions.locator("tbody tr").first).to_contain_text(fact)
        expect(chosen(page)).to_contain_text(fact)
    expect(chosen(page)).to_be_in_viewport()
    page.reload()
    expect(chosen(page)).to_contain_text(DEAREST)

    waits = column(page, "Sessions", "Waiting")
    for first in ("5m 03s", "21.0 s"):
        sessions.get_by_role("button", name="Waiting").click()
        expect(waits.first).to_have_text(first)
        expect(waits.last).to_have_text("-")
    table(page, "Where the time went").get_by_role("button", name="Took").click()
    expect(column(page, "Where the time went", "Slowest turns").last).to_have_text("All turns")


def test_it_shows_cost_by_day_changed_files_and_waiting(page):
    totals = summarize()["totals"]
    days = page.locator("#days-chart .value").all_inner_texts()
    assert len(days) >= 7
    assert sum(float(day[1:]) for day in days) == pytest.approx(totals["cost_usd"], abs=0.04)

    edits = column(page, "Files changed", "Edits").first.inner_text()
    table(page, "Files changed").get_by_role("link").first.click()
    expect(page.locator("#count")).to_contain_text(f"{edits} of ")

    assert totals["waiting_ms"] == 1_179_000
    expect(page.locator("#figures")).to_contain_text("Waiting19m 39s")
    expect(page.locator("#parts-chart")).to_contain_text("Waiting for you 19m 39s")
    page.get_by_role("button", name="File: ").click()
    page.get_by_label("Filter by text").fill("waiting for you")
    expect(page.locator(".row.wait .took").first).to_have_text("21.0 s")


def test_pruned_sessions_keep_their_rows_and_their_days(show, project, let_pass):
    journal(project, working_session("first") + working_session("second", 86_400))
    let_pass(91, 99)
    page = show([])
    expect(page.locator("#days-chart .value")).to_have_text(["$0.3325"] * 2)
    expect(column(page, "Sessions", "Cost")).to_have_text(["$0.3325"] * 2)
    expect(table(page, "Sessions").get_by_role("link")).to_have_count(0)
    page.get_by_role("link", name="2026-03-03").click()
    expect(column(page, "Sessions", "Session").filter(visible=True)).to_have_text(["second"])


def test_every_table_leads_to_what_its_row_tells_of(show, home):
    write_skill(home, "bell", "AfterCompaction", "def observe(event, skill): skill.notify('Small')")
    page = show(working_session() + call("BashOutput", 50, session="fix-checkout"), "--last")
    for title, link, text in (
        ("What was asked", "Do the same", "TurnDo the same"),
        ("Files changed", "shop/tax.py", "AfterFileEditshop/tax.py"),
        ("Where the time went", "Write the release", "TurnWrite the release"),
        ("Skills, and the turns that used them", "release-notes", "SkillInvoked"),
        ("Notifications", "Small", "bell: notification"),
        ("Observers", "user:bell", "Compaction"),
        ("Activity", "Sub-agents", "Explore"),
        ("Slowest calls", "mypy shop", "Bashmypy shop"),
        ("Tokens and cost", "haiku", "claude-haiku"),
        ("Permissions", "Bash", "PermissionResolved"),
        ("Latest decisions", "git push", "PermissionResolveddenied"),
        ("Error chains", "pytest", "Basherror"),
        ("Checkpoints", "fix-checkout", "The checkout total"),
        ("Time by tool", re.compile("^Bash$"), "Basherror"),
    ):
        table(page, title).get_by_role("link", name=link).first.click()
        expect(chosen(page)).to_contain_text(text)
        expect(chosen(page)).to_be_in_viewport()
    expect(names(page).filter(has_text="BashOutput")).to_have_count(0)


def test_back_and_the_filters_keep_the_users_place(page):
    text, details = page.get_by_label("Filter by text"), page.get_by_label("Details")
    page.locator("#strip").click()
    number, here = int(chosen(page).get_attribute("data-at")), in_view(page)
    assert number > 200
    page.keyboard.press("ArrowDown")
    expect(chosen(page)).to_have_attribute("data-at", str(number + 1))

    text.fill("nothing says this")
    expect(details).to_contain_text("Choose a row")
    text.fill("")
    assert in_view(page) == here
    page.get_by_role("tree").press("ArrowDown")
    assert in_view(page) == here

    text.fill("pytest")
    page.get_by_label("Errors and denials").check()
    page.locator(".row.tool").nth(4).click()
    row, count = chosen(page).get_attribute("id"), page.locator("#count").inner_text()
    for leave in (
        lambda: page.goto("about:blank"),
        table(page, "Sessions").locator("a").last.click,
    ):
        leave()
        page.go_back()
        expect(text).to_have_value("pytest")
        expect(page.get_by_label("Errors and denials")).to_be_checked()
        expect(page.locator("#count")).to_have_text(count)
        expect(chosen(page)).to_have_id(row)
    text.fill("")
    page.get_by_label("Errors and denials").uncheck()
    expect(chosen(page)).to_have_id(row)


@pytest.mark.parametrize("width", [1280, 920, 420])
def test_a_long_name_hides_no_figure_and_no_name_shrinks_away(show, width):
    name = "mcp__" + "a_very_long_server_name_" * 12
    more = call(name, 900, 50, session=name, error=name, command=name)
    more += [e.AfterModelCall(model=name, input_tokens=5, session_id=name, timestamp=at(960))]
    page = show(working_session() + more, width=width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    wider = "all => all.filter((x) => x.scrollWidth > x.clientWidth).map((x) => x.textContent)"
    assert page.locator(".scroll, td.figure, .bars").evaluate_all(wider) == []
    assert page.locator(".row:not(.session) .name").evaluate_all(wider) == []
    widths = page.locator("td.lead, .bars .name, .session .name").evaluate_all(
        "cells => cells.map((cell) => cell.clientWidth)"
    )
    assert min(widths) > 30
