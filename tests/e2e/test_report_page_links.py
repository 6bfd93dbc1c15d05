"""The page's links, and what outlasts a reload or a rewritten page."""

from msgspec.structs import replace
from playwright.sync_api import expect

from observers import events as e
from tests.e2e.browser import browser, chosen, column, names, show, table
from tests.report.story import at, call, journal, working_session
from tests.support import cli, write_skill

__all__ = ["browser", "show"]


def test_links_and_a_reload_select_the_same_row_after_the_page_is_written_again(
    show, project, home
):
    write_skill(home, "bell", "AfterCompaction", "def observe(event, skill): skill.notify('Small')")
    page = show(working_session("kept") + call("Read", 5000, session="later"))
    wanted = {}
    for title, link in (
        ("Sessions", "The checkout total"),
        ("Where the time went", "Write the release"),
        ("Notifications", "Small"),
        ("Latest decisions", "git push"),
        ("Slowest calls", "mypy shop"),
    ):
        anchor = table(page, title).get_by_role("link", name=link)
        anchor.click()
        wanted[anchor.evaluate("a => a.href")] = chosen(page).text_content()
    assert len(set(wanted.values())) == 5

    journal(project, working_session("earlier", -5000))
    cli("report", "--html", project / "report.html")
    session = page.locator('#details [data-name="session_id"]')
    page.reload()
    expect(chosen(page)).to_contain_text("mypy shop")
    expect(session).to_have_text("kept")
    for address, text in wanted.items():
        page.goto("about:blank")
        page.goto(address)
        assert chosen(page).text_content() == text
        page.get_by_role("tree").press("Enter")
        if "notification" not in text:
            expect(session).to_have_text("kept")

    cli("report", "--html", project / "report.html", "--session", "earlier")
    page.reload()
    expect(page.locator("#missing")).to_be_visible()
    expect(chosen(page)).to_have_count(0)


def permission(seconds, tool, command=None, **fields):
    about = {"tool_name": tool, "command": command, "session_id": "s1", "timestamp": at(seconds)}
    return [
        e.PermissionRequested(**about, **fields),
        e.PermissionResolved(decision="allowed", **about, **fields),
    ]


def test_a_link_shows_the_rows_that_its_line_counts_and_no_others(show):
    events = [
        *call("Bash", 0, command="cat notes", error="Permission denied"),
        *call("bash", 2, command="ls"),
        *call("Bash.run", 4),
        *call("Read", 6, result="tool_name=Bash model=small PermissionRequested"),
        *permission(8, "Bash", "git push"),
        *permission(9, "Bash", "rm -r build"),
        *permission(10, "Bash", asks="question"),
        *permission(11, "Edit"),
        e.AfterFileEdit(path="/code/a/x.py", tool_name="Bash", session_id="s1", timestamp=at(12)),
        e.AfterFileEdit(path="/code/a/x.py/y", session_id="s1", timestamp=at(13)),
        e.AfterFileEdit(path="/etc/motd", session_id="s1", timestamp=at(13)),
        e.ModelSwitch(model="small", session_id="s1", timestamp=at(14)),
        e.AfterModelCall(model="small", input_tokens=1, session_id="s1", timestamp=at(15)),
        e.AfterModelCall(model="small:free", input_tokens=1, session_id="s1", timestamp=at(16)),
    ]
    other = [replace(event, project="/code/b") for event in call("Glob", 20, session="s2")]
    page = show([replace(event, project="/code/a") for event in events] + other)
    request = ["PermissionRequested", "PermissionResolved"]
    for title, link, rows in (
        ("Time by tool", "Bash", ["Bash"]),
        ("Permissions", "Bash", request * 2),
        ("Permission requests by command", "git push", request),
        ("Permission requests by command", "Edit", request),
        ("Tokens and cost", "small", ["small"]),
        ("Files changed", "/code/a/x.py", ["AfterFileEdit"]),
        ("Edits outside the project", "/etc/motd", ["AfterFileEdit"]),
        ("Projects", "/code/b", ["s2", "Glob"]),
    ):
        table(page, title).get_by_role("link", name=link, exact=True).click()
        expect(names(page, ".row:not(.context)")).to_have_text(rows)
    page.locator("#time-chart").get_by_role("link", name="Bash", exact=True).click()
    expect(names(page, ".row:not(.context)")).to_have_text(["Bash"])


def test_a_reload_keeps_the_sort_order_and_the_theme(show):
    page = show(working_session() + call("Read", 86_400), color_scheme="light")
    for _ in range(2):
        table(page, "Time by tool").get_by_role("button", name="Calls").click()
    table(page, "Sessions").get_by_role("button", name="Length").click()
    page.get_by_role("button", name="Dark").click()
    table(page, "Slowest calls").get_by_role("link").first.click()
    address = page.url
    for come_back in (page.reload, lambda: [page.goto("about:blank"), page.goto(address)]):
        come_back()
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
        expect(column(page, "Sessions", "Session")).to_have_text(["fix-checkout", "s1"])
        expect(column(page, "Time by tool", "Tool").first).to_have_text("WebFetch")
        expect(page.locator("th[aria-sort]")).to_have_text(["Length", "Calls"])
