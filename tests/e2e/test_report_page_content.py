"""The page shows texts, numbers and times as they were meant."""

import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from observers import events as e
from tests.e2e.browser import browser, column, names, show, table
from tests.report.season import FILES, MODELS, season
from tests.report.story import START, at, call, working_session
from tests.support import FIXTURES, cli, write_config, write_skill

__all__ = ["browser", "show"]

HEBREW, THAI = "הקובץ \u200fcart.py\u200e נשמר", "สวัสดี\u200bครับ"


def field(page, name):
    return page.locator(f'#details dd[data-name="{name}"]')


@pytest.mark.parametrize(
    ("content", "advice"), [("preview", 'content = "full"'), ("full", "observers log --json")]
)
def test_a_long_error_keeps_its_head_and_tail_and_says_where_the_rest_is(
    show, home, content, advice
):
    write_config(home, f'content = "{content}"')
    page = show(call("Bash", error=f"collected 900\n{'test passed ' * 900}\nFAILED test_tax"))
    page.locator(".row.tool").click()
    error = field(page, "error").text_content()
    assert error.startswith("collected 900\n")
    assert error.endswith("\nFAILED test_tax")
    expect(field(page, "error").locator("mark")).to_contain_text(advice)


def test_big_integers_colours_line_ends_and_other_scripts_read_as_they_should(show):
    error = "\x1b[1;31mFAILED\x1b[0m test_tax\r\n\x1b[Knext"
    hidden = "rm\u200b \u2067x"
    arguments = {
        "command": HEBREW,
        "thai": THAI,
        "hidden": hidden,
        "ids": [2**63 + 1, -(2**53) - 1],
    }
    page = show(call("Bash", error=error, **arguments))
    page.locator(".row.tool").click()
    assert field(page, "error").text_content() == "FAILED test_tax\nnext"
    assert field(page, "arguments").text_content().splitlines() == [
        *(f"command: {HEBREW}", f"thai: {THAI}", "hidden: rm\\u200b \\u2067x"),
        *("ids:", "  - 9223372036854775809", "  - -9007199254740993"),
    ]
    chain = page.get_by_role("table", name="Error chains").text_content()
    assert HEBREW in chain
    assert "FAILED test_tax next" in chain
    for text in (THAI, "failed test_tax", "9223372036854775809"):
        page.get_by_label("Filter by text").fill(text)
        expect(page.locator(".row.tool:not(.context) .name")).to_have_text(["Bash"])


def test_tables_and_timeline_share_one_named_zone_across_a_change_of_the_clocks(show, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
            time.tzset()
            events = working_session("winter") + working_session("summer", 7 * 86_400)
            page = show(events, timezone_id="Asia/Tokyo")
    finally:
        time.tzset()
    expect(page.locator("#zone")).to_have_text("Times in EST (UTC-05:00) and EDT (UTC-04:00)")
    for session, started in (("winter", "03-02 04:30"), ("summer", "03-09 05:30")):
        row = page.get_by_role("table", name="Sessions").locator("tr", has_text=session)
        expect(row).to_contain_text(started)
        row.get_by_role("link").click()
        expect(field(page, "started")).to_have_text(f"2026-{started}:00.000")
        expect(page.locator("#ruler .lane span").first).to_contain_text(started[-5:])


def test_a_record_written_at_unload_does_not_stretch_its_session(show):
    turn = e.BeforeConversationTurn(session_id="s1", timestamp=at(0))
    page = show([turn, *call("Bash", 1, 10, error="no")])
    expect(page.locator(".row.record", has_text="unresolved")).to_be_visible()
    expect(page.locator(".row.session", has_text="s1").locator(".took")).to_have_text("11.0 s")


def test_a_record_stands_under_the_call_that_led_to_it(show, home):
    code = "def observe(event, skill): skill.record('saw', tool=event.tool_name)"
    write_skill(home, "witness", "AfterToolExecution", code)
    page = show(working_session(), "--last")
    page.locator(".row.tool", has_text="WebFetch").click()
    page.keyboard.press("ArrowDown")
    record = page.locator(".row[aria-selected=true]")
    expect(record).to_contain_text("witness: sawtool=WebFetch")
    expect(record).to_have_attribute("aria-level", "5")


def test_the_text_filter_finds_argument_names_and_the_id_of_each_event(show):
    wanted = call("Bash", run_in_background=True)
    page = show(wanted + call("Read", 2))
    for text in ("run_in_background", *(event.event_id for event in wanted)):
        page.get_by_label("Filter by text").fill(text)
        expect(names(page, ".row.tool")).to_have_text(["Bash"])
        page.locator(".row.tool").click()
        expect(page.get_by_label("Details")).to_contain_text(text)


#: For each element: whether its last characters are inside its box.
ENDS_IN_VIEW = """(all, length) => all.map((box) => {
    const text = document.createTreeWalker(box, NodeFilter.SHOW_TEXT).nextNode();
    const range = new Range();
    range.setStart(text, text.length - length);
    range.setEnd(text, text.length);
    const [end, outer] = [range.getBoundingClientRect(), box.getBoundingClientRect()];
    return end.width > 0 && end.left >= outer.left && end.right <= outer.right + 1;
})"""


@pytest.mark.parametrize("width", [1280, 420])
def test_no_file_name_and_no_model_name_is_cut(show, width):
    page = show(season(), width=width)

    def in_view(cells, text):
        return cells.evaluate_all(ENDS_IN_VIEW, len(text))

    assert in_view(column(page, "Files changed", "File"), FILES[0]) == [True] * 72
    assert in_view(column(page, "Tokens and cost", "Model").locator("a"), MODELS[0]) == [True] * 23
    cut = "all => all.filter((x) => x.scrollWidth > x.clientWidth).map((x) => x.textContent)"
    assert page.locator('td[data-name="Model"], .bars .name, .scroll').evaluate_all(cut) == []
    page.locator(".row.session").first.click()
    if width == 1280:  # A row of the timeline is one line, which a phone has no room in.
        assert page.locator(".row.model .name").evaluate_all(cut) == []
    for paths in (page.locator(".row .path, .call .path"), column(page, "Slowest calls", "Target")):
        assert set(in_view(paths, FILES[0])) == {True}
    expect(page.get_by_role("columnheader", name="Last failure")).to_have_count(0)


def test_the_calls_that_start_each_agents_sub_agents_are_told_in_words(show):
    for host in ("claude-code", "codex", "gemini-cli", "copilot-cli", "qwen-code", "opencode"):
        cli("replay", "--host", host, FIXTURES / "hosts" / host / "subagent.jsonl", "--record")
    page = show([])
    page.get_by_label("Filter by event").select_option("AfterToolExecution")
    page.set_viewport_size({"width": 1280, "height": 2400})
    expect(page.locator(".row.tool", has_text="spawn_agent")).to_contain_text("@@c do it")
    notes = page.locator('.row .note, td[data-name="Target"]').all_text_contents()
    assert {"child", "help"} <= set(notes)
    assert [note for note in notes if "{" in note] == []


def test_a_date_has_its_year_unless_that_is_this_one(show):
    year, events = time.localtime().tm_year, []
    for name, when in (("old", year - 1), ("new", year)):
        start = datetime(when, 6, 15, 12).astimezone() - START
        events += working_session(name, start.total_seconds())
    page = show(events)
    dates = ["06-15 12:00", f"{year - 1}-06-15 12:00"]
    expect(column(page, "Sessions", "Started")).to_have_text(dates)
    for number, date in enumerate(dates):
        table(page, "Sessions").get_by_role("link").nth(number).click()
        expect(page.locator(".conversation .when a").first).to_have_text(date)
    page.get_by_role("button", name="Collapse turns").click()
    expect(page.locator("#ruler .lane span").first).to_have_text(dates[1])
