"""Fixtures that open the page of `observers report --html` in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.story import journal
from tests.support import cli

QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on PATH. On Debian: apt-get install chromium"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield browser
        browser.close()


@pytest.fixture
def show(browser, project):
    """Journal events and open their page. A script's error or a request fails the test."""
    faults, pages = [], []

    def show(events, *arguments, width=1280, **options):
        if events:
            journal(project, events)
        file = project / "report.html"
        cli("report", "--html", file, *arguments)
        page = browser.new_page(viewport={"width": width, "height": 1000}, offline=True, **options)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url == file.as_uri() or faults.append(sent.url))
        page.goto(file.as_uri())
        pages.append(page)
        return page

    yield show
    for page in pages:
        page.close()
    assert faults == []


def names(page, rows=".row"):
    return page.locator(f"{rows} .name")


def table(page, title):
    return page.get_by_role("table", name=title, exact=True)


def column(page, title, name):
    return table(page, title).locator(f'td[data-name="{name}"]')


def chosen(page):
    return page.locator(".row[aria-selected=true]")
