"""Finding a session on the page, reading it, and getting back into it."""

import json
import shlex

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from observers import events as e
from tests.e2e.browser import browser, chosen, column, show, table
from tests.report.season import AFTER_MIDNIGHT, BEFORE_MIDNIGHT, MORNING, local, season
from tests.report.story import Story, at, call, working_session
from tests.support import cli

__all__ = ["browser", "show"]


def listed(page, name="Session"):
    return column(page, "Sessions", name).filter(visible=True)


def test_a_day_shows_its_sessions_by_what_they_cost_on_it(show):
    outside = e.AfterModelCall(model="m", host_cost_usd=2.0, timestamp=at(local(11, 9)))
    page = show([*season(), outside])
    page.get_by_role("link", name=MORNING, exact=True).click()
    for _ in ("clicked", "reloaded"):
        expect(listed(page)).to_have_text(["noon", "night", "day-11"])
        expect(listed(page, "Cost")).to_have_text(["$7.50", "$5.98", "$0.1200"])
        expect(listed(page).first).to_be_in_viewport()
        expect(table(page, "Sessions")).to_contain_text(f"Cost on {MORNING}")
        expect(page.locator("#sessions-note")).to_have_text("Calls outside any session cost $2.00.")
        page.reload()
    expect(page.locator("#days tr", has_text=MORNING)).to_contain_text("$15.60")

    table(page, "Sessions").get_by_role("link", name=BEFORE_MIDNIGHT).click()
    expect(page.locator(".conversation .match .prompt")).to_have_text([AFTER_MIDNIGHT])
    expect(page.locator(".row.turn", has_text=AFTER_MIDNIGHT)).to_be_in_viewport()
    expect(page.locator(".row.turn", has_text=BEFORE_MIDNIGHT)).to_have_count(0)
    expect(page.locator("#within")).to_contain_text(MORNING)

    page.get_by_role("link", name="2026-03-12", exact=True).click()
    expect(listed(page, "Cost")).to_have_text(["$5.26", "$0.1100"])
    page.get_by_role("button", name="Day: 2026-03-12").click()
    expect(listed(page)).to_have_count(38)
    expect(listed(page, "Cost").first).to_have_text("$11.24")


@pytest.mark.parametrize("width", [1280, 420])
def test_all_days_are_in_view_and_the_dearest_sorts_to_the_top(show, width):
    page = show(season(), width=width)
    days = page.locator("#days tbody tr")
    expect(days).to_have_count(36)
    box = page.locator("#days .scroll")
    assert box.evaluate("box => box.scrollHeight <= box.clientHeight")
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
    table(page, "Cost by day").get_by_role("button", name="Cost").click()
    assert days.locator("a").all_inner_texts()[:3] == [MORNING, "2026-03-12", "2026-04-06"]
    first, second = days.nth(0).bounding_box(), days.nth(1).bounding_box()
    assert (first["x"], first["y"] < second["y"]) == (second["x"], True)


def test_a_session_shows_its_conversation_and_the_command_that_resumes_it(show):
    folder, name = "/code/it's $(here)/api", "a b;c"
    start, *rest = working_session(name)
    events = [replace(start, config={"cwd": folder}), *rest]
    events = [replace(event, host="claude-code", project="/code") for event in events]
    page = show(events + call("Read"), permissions=["clipboard-read", "clipboard-write"])
    table(page, "Sessions").get_by_role("link", name="The checkout total").click()
    turns = page.get_by_role("list", name="Conversation").get_by_role("listitem")
    expect(turns.locator(".prompt")).to_have_text(
        [event.prompt for event in events if isinstance(event, e.BeforeConversationTurn)]
    )
    expect(turns.locator(".response")).to_have_text(
        [event.response for event in events if isinstance(event, e.AfterConversationTurn)]
    )
    expect(turns.last).to_contain_text("$0.0808")
    expect(turns.last.locator(".call")).to_have_text(
        ["EditCHANGELOG.md", "Bashgit commit -am 'Round money once'", "ChangedCHANGELOG.md"]
    )

    expect(turns.nth(0).get_by_role("link", name="WebFetch")).to_have_count(0)
    turns.nth(0).get_by_text("8 tool calls").click()
    expect(turns.nth(0).get_by_role("link", name="WebFetch")).to_be_visible()

    page.get_by_role("button", name="Copy").click()
    expect(page.locator(".resume button")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    assert shlex.split(command) == ["cd", folder, "&&", "claude", "--resume", name]
    assert page.locator(".resume code").text_content() == command
    assert cli("show", name).stdout.rstrip().endswith(command)

    turns.last.get_by_role("link", name="Bash").click()
    expect(chosen(page)).to_contain_text("git commit")
    page.get_by_role("link", name="Read the conversation").click()
    expect(turns).to_have_count(3)
    table(page, "Sessions").get_by_role("link", name="(no prompt)").click()
    expect(page.get_by_label("Details")).to_contain_text("s1")
    expect(page.locator(".resume")).to_have_count(0)


def test_the_page_of_one_session_opens_with_its_conversation(show):
    page = show(working_session(), "--last")
    expect(page.locator(".conversation .response").last).to_have_text("Committed.")


def said(name, number, prompt="Go on.", response="Done.", **used):
    story = Story(name, number * 100)
    story.ask(prompt)
    if "path" in used:
        story.edit(used["path"])
    elif used:
        story.use(("Bash", 1, used))
    story.answer(response)
    return story.events


def test_the_filter_narrows_the_sessions_and_can_look_in_prompts_alone(show):
    page = show(
        said("asked", 0, "Fix the invoice.")
        + said("answered", 1, response="It was the invoice.")
        + said("ran", 2, command="cat invoice")
        + said("printed", 3, command="ls", result="invoice")
        + said("other", 4)
    )
    page.get_by_label("Filter by text").fill("Invoice")
    expect(listed(page)).to_have_text(["printed", "ran", "answered", "asked"])
    expect(page.locator("#sessions-count")).to_have_text("4 of 5")
    page.get_by_label("Look in").select_option("conversation")
    expect(listed(page)).to_have_text(["ran", "answered", "asked"])
    page.get_by_label("Look in").select_option(label="In prompts alone")
    expect(listed(page)).to_have_text(["asked"])
    page.get_by_label("Look in").select_option("")
    page.get_by_label("Filter by text").fill("prompt")  # Every turn has a field of this name.
    expect(page.locator("#sessions-note")).to_have_text("No session matches.")


def test_a_long_conversation_opens_at_the_turn_that_the_filter_found(show):
    events = [x for n in range(90) for x in said("long", n, f"Step {n}.", "Done.\n" * (n % 20))]
    page = show(events + said("other", 100))
    page.get_by_label("Filter by text").fill("step 70")
    table(page, "Sessions").get_by_role("link", name="Step 0.").click()
    expect(page.locator(".conversation .match .prompt")).to_have_text("Step 70.")
    expect(page.locator(".conversation .match .prompt")).to_be_in_viewport()


#: What is typed, and the sessions that have it.
QUERIES = {
    "STRASSE": {"german"},
    "cafe\u0301": {"french"},
    "cafe": set(),
    "οδοσ": {"greek"},
    "file": {"ligature", "wide"},
    "istanbul": {"turkish"},
    "\u0131l\u0131k": {"turkish"},
    "a.c": {"dot"},
    "100%_*": {"dot"},
    '"round once"': {"quoted"},
    "round once": {"quoted"},
    "once round": set(),
    "round  once": set(),
    "needle": {"long"},
    "more characters": set(),
    "docs/menü": {"path"},
    '"total":7': {"data"},
}


def test_the_filter_finds_the_sessions_that_search_finds(show):
    sessions = {
        "german": {"prompt": "Die Straße"},
        "french": {"response": "Au CAFÉ"},
        "greek": {"prompt": "Η ΟΔΟΣ"},  # noqa: RUF001
        "ligature": {"prompt": "the \ufb01le"},
        "wide": {"command": "cat \uff46\uff49\uff4c\uff45"},
        "turkish": {"prompt": "İstanbul ILIK"},
        "dot": {"command": "cc a.c 100%_*"},
        "letters": {"prompt": "abc 100%xy"},
        "quoted": {"prompt": 'Say "round once".'},
        "long": {"response": f"{'word ' * 2000}needle{' word' * 2000}"},
        "cut": {"command": "echo " * 2000},
        "path": {"path": "/code/docs/Menu\u0308.md"},
        "data": {"response": {"total": 7}},
    }
    named = enumerate(sessions.items())
    page = show([event for n, (name, texts) in named for event in said(name, n, **texts)])
    page.get_by_label("Look in").select_option("conversation")
    for query, wanted in QUERIES.items():
        matches = json.loads(cli("search", "--json", query).stdout)["matches"]
        page.get_by_label("Filter by text").fill(query)
        on_page = set(listed(page).all_inner_texts())
        assert on_page == {match["session_id"] for match in matches} == wanted, query


def test_the_end_of_a_task_does_not_read_as_work_of_the_agent(show):
    def own_turn(name, seconds, **fields):
        about = {"session_id": "s", "turn_id": name, "origin": "agent", "timestamp": at(seconds)}
        return [e.BeforeConversationTurn(**about), e.AfterConversationTurn(**about, **fields)]

    own = own_turn("a", 600, inferred=True) + own_turn("b", 700, response="Built.")
    page = show(said("s", 0, "Build it.") + own + said("other", 100))
    table(page, "Sessions").get_by_role("link", name="Build it.").click()
    expect(page.locator(".conversation p.none")).to_have_text(
        ["Work in the background ended.", "The agent went on."]
    )
