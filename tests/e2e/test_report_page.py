"""The page of `observers report --html`, opened from its file in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from observers import events as e
from tests.e2e.browser import browser, names, show
from tests.report.story import at, call, working_session
from tests.support import write_skill

__all__ = ["browser", "show"]

MARKUP = '</script><img src=x onerror="document.title=1"><!--<script>{{ 7*7 }}&amp;'


@pytest.fixture
def page(show):
    return show(working_session(), "--last")


def bar(page, text):
    return page.locator(".row", has_text=text).first.locator(".bar").bounding_box()


def test_the_waterfall_nests_model_calls_tools_and_sub_agents_under_turns(page):
    for text, level in (
        ("TurnThe checkout total", 2),
        ("Explore", 3),
        ("WebFetch", 4),
        ("haiku", 4),
    ):
        row = page.get_by_role("treeitem").filter(has_text=text).first
        expect(row).to_have_attribute("aria-level", str(level))


def test_parallel_calls_stand_side_by_side_and_to_scale(page):
    grep, tests = bar(page, "def apply_coupon"), bar(page, "pytest tests/test_cart.py")
    assert grep["x"] < tests["x"] < grep["x"] + grep["width"]
    assert grep["y"] + grep["height"] < tests["y"]
    assert tests["width"] / grep["width"] == pytest.approx(5.8 / 1.2, rel=0.02)
    assert bar(page, "Explore")["x"] > tests["x"] + tests["width"]


def test_errors_denials_and_compactions_are_marked_in_words_and_in_colour(page):
    expect(page.locator(".row.tool .badge")).to_have_text(["error", "denied"])
    expect(page.locator(".row.compaction")).to_contain_text("auto 25,590 to 16,000")
    colour = "bar => getComputedStyle(bar).backgroundColor"
    kinds = ("tool.ok", "tool.error", "tool.denied", "compaction", "model", "agent")
    assert len({page.locator(f".row.{kind} .bar").first.evaluate(colour) for kind in kinds}) == 6


def test_a_click_shows_the_details(page):
    page.locator(".row.tool.error").click()
    for text in ("assert 17.98 == 17.99", "command: pytest", "5.8 s", "system:audit"):
        expect(page.get_by_label("Details")).to_contain_text(text)
    page.locator(".row.model").first.click()
    expect(page.get_by_label("Details")).to_contain_text("$0.0144")


def test_filters_by_text_event_and_skill_combine_and_keep_the_turn(page):
    page.get_by_label("Filter by text").fill("14 PASSED")
    expect(names(page)).to_have_text([re.compile("^The checkout total"), "Turn", "Bash"])
    expect(page.locator("#count")).to_have_text("1 of 61 rows")
    page.get_by_label("Filter by event").select_option("ToolError")
    expect(page.locator("#count")).to_have_text("0 of 61 rows")
    page.get_by_label("Filter by text").fill("")
    expect(page.locator(".row.tool .badge")).to_have_text(["error"])
    page.get_by_label("Filter by event").select_option("")
    page.get_by_label("Filter by skill").select_option("system:usage")
    expect(page.locator("#count")).to_have_text("19 of 61 rows")
    page.get_by_label("Filter by skill").select_option("")
    page.get_by_label("Errors and denials").check()
    expect(names(page, ".row:not(.context)")).to_have_text(["Bash", "PermissionResolved", "Bash"])


def test_charts_show_time_and_cost(page):
    expect(page.locator("#time-chart li").first).to_have_text("Bash 42.0 s")
    bash, grep = (page.locator("#time-chart .fill").nth(n).bounding_box() for n in (0, 1))
    assert bash["width"] / grep["width"] == pytest.approx(42 / 5.8, rel=0.02)
    expect(page.locator("#cost-chart .value")).to_have_text(["$0.3211", "$0.0114"])
    expect(page.get_by_role("img", name="Cost rises to $0.3325")).to_be_visible()


def test_an_unknown_cost_is_shown_as_unknown(show):
    page = show([e.AfterModelCall(model="house-model", input_tokens=5, session_id="s")], "--last")
    expect(page.locator("#cost-chart .value")).to_have_text(["unknown"])
    assert "$0" not in page.locator("body").inner_text()


def test_the_keyboard_alone_is_enough(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    chosen = page.locator(".row[aria-selected=true]")
    press("/", *["Tab"] * 6)
    expect(page.get_by_role("tree")).to_be_focused()
    press("ArrowDown", "ArrowDown", "ArrowLeft")
    expect(chosen).to_have_attribute("aria-expanded", "false")
    expect(page.locator(".row", has_text="Explore")).to_have_count(0)
    press("ArrowRight", "ArrowRight", "ArrowDown", "Enter")
    expect(page.get_by_label("Details")).to_be_focused()
    expect(page.get_by_label("Details")).to_contain_text("def apply_coupon")
    press("Escape", "End")
    expect(chosen).to_have_attribute("data-at", "60")
    active = page.get_by_role("tree").get_attribute("aria-activedescendant")
    assert active == chosen.get_attribute("id")
    press("/", *"mypy", "Enter", "End")
    expect(chosen).to_contain_text("mypy shop")


def test_escape_leaves_a_box_that_scrolls(show):
    events = [
        event for n in range(20) for event in call("Bash", n, session=f"s{n}", result="x\n" * 99)
    ]
    page = show(events)
    page.locator(".row.tool").first.click()
    page.keyboard.press("Enter")
    page.locator('dd[data-name="result"]').focus()
    expect(page.locator('dd[data-name="result"]')).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("tree")).to_be_focused()

    box = page.locator("#leading .scroll")
    page.evaluate("scrollTo(0, 0)")
    box.get_by_role("link").first.focus()
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => scrollY > 0")
    assert box.evaluate("box => box.scrollTop") == 0
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Collapse turns")).to_be_focused()


def test_turns_collapse_together_and_open_by_a_click(page):
    page.get_by_role("button", name="Collapse turns").click()
    expect(page.locator(".row.turn")).to_have_count(3)
    expect(page.locator(".row.tool")).to_have_count(0)
    page.locator(".row.turn .twist").last.click()
    expect(names(page, ".row.tool")).to_have_text(["Edit", "Bash"])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_and_the_button(show, scheme):
    page = show(working_session(), color_scheme=scheme)
    backgrounds = {"light": "rgb(244, 245, 247)", "dark": "rgb(14, 17, 22)"}
    expect(page.locator("body")).to_have_css("background-color", backgrounds.pop(scheme))
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("body")).to_have_css("background-color", backgrounds.popitem()[1])


def test_markup_and_escape_codes_stay_text(show, home):
    code = f"def observe(event, skill): skill.record({MARKUP!r}, deep=[{{{MARKUP!r}: None}}])"
    write_skill(home, "noisy", "AfterToolExecution", code)
    sent = call(MARKUP, error="\x1b[31mred\x1b[2J\u202e", command=MARKUP, session=MARKUP)
    model = e.AfterModelCall(model=MARKUP, session_id=MARKUP, timestamp=at(3))
    page = show([*sent, model], "--last", bypass_csp=True)
    expect(page.locator("h1")).to_have_text(f"Session {MARKUP}")
    expect(page.locator("#cost-chart .name")).to_have_text(MARKUP)
    page.locator(".row.record", has_text="noisy").click()
    expect(page.get_by_label("Details")).to_contain_text(f"{MARKUP}: null")
    page.locator(".row.tool").click()
    expect(page.locator("#details h3")).to_contain_text(MARKUP)
    expect(page.get_by_label("Details")).to_contain_text("red\\x1b[2J\\u202e")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert not set(page.locator("body").inner_text()) & set("\x1b\u202e")


def test_an_empty_page_says_how_to_fill_the_journal(show):
    advice = show([]).locator(".warning").first
    expect(advice.locator("code")).to_have_text(["observers import", "observers install AGENT"])


def test_of_ten_thousand_events_only_the_rows_in_view_are_drawn(show):
    events = [event for n in range(125) for event in working_session(f"s{n}", n * 1000)]
    assert len(events) > 10_000
    page = show(events + call("Needle", 62_900, session="s62"))
    assert page.locator(".row").count() < 40
    strip = page.locator("#strip").bounding_box()
    page.mouse.click(strip["x"] + strip["width"] / 2, strip["y"] + 5)
    expect(page.locator("#row-0")).to_have_count(0)
    first = int(page.locator(".row").first.get_attribute("data-at"))
    assert first == pytest.approx(125 * 61 / 2, abs=100)
    assert page.locator(".row").count() < 40
    page.get_by_label("Filter by text").fill("needle")
    expect(names(page)).to_have_text([re.compile("^The checkout total"), "Needle"])
