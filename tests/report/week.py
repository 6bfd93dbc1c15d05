"""Thirty sessions of a week, by three agents in three projects."""

from msgspec.structs import replace

from observers import events as e
from tests.report.story import Story

PROMPTS = (
    "Why does the nightly import time out?",
    "Add pagination to the orders endpoint, and cover the empty page with a test.",
    "Upgrade the date library and fix whatever breaks.",
    "Review my branch before I open the pull request.",
    "The login test is flaky on CI. Find out why.",
    "Rename Customer to Account everywhere, in the migrations and the docs too.",
    "Write the release note.",
)
#: The first prompt of the session that costs the most, which is among the earliest.
DEAREST = "Port the billing service to the new tax rules."
AGENTS = (
    ("claude-code", {}),
    ("codex", {"provider": "openai", "model": "gpt-5", "cache_write_tokens": None}),
    ("gemini-cli", {"provider": "google", "model": "gemini-2.5-pro", "cache_write_tokens": None}),
)
PROJECTS = ("shop", "billing", "shop", "docs-site")


def session(number):
    s = Story(
        f"{0x9E3779B1 * (number + 1) % 2**32:08x}-51c2-4a7e-9d10-7f3b2c6e8a45", number * 19_000
    )
    s.add(e.SessionStart, reason="startup", branch="main" if number % 3 else f"fix-{number}")
    for turn in range(9 if number == 2 else 1 + number % 3):
        s.ask(
            DEAREST if (number, turn) == (2, 0) else PROMPTS[(number + turn) % 7],
            pause=2 + turn * 90,
        )
        s.think(3 + number % 5, 200 + 37 * number)
        path = f"src/{('cart', 'orders', 'tax', 'login', 'dates')[(number + turn) % 5]}.py"
        s.use(("Read", 0.4, {"file_path": path}), ("Grep", 0.9, {"pattern": "TODO"}))
        s.think(6.3, 1100)
        s.edit(path)
        if number % 7 == 6:
            s.add(e.SkillInvoked, name="release-notes")
        tests = {"command": "pytest -q"}
        if number % 4 == 0:
            s.add(e.PermissionRequested, tool_name="Bash", arguments=tests)
            s.now += 21 + 4 * number
            s.add(e.PermissionResolved, tool_name="Bash", arguments=tests, decision="allowed")
        if number % 5 == 0:
            s.use(("Bash", 4.2, {**tests, "error": "FAILED tests/test_orders.py::test_empty_page"}))
        s.use(("Bash", 5 + number, tests))
        s.answer("Done.")
    s.add(e.SessionEnd, reason="exit")
    host, model = AGENTS[number // 2 % 3]
    where = {"host": host, "project": f"/code/{PROJECTS[number % 4]}"}
    return [
        replace(event, **where, **(model if isinstance(event, e.AfterModelCall) else {}))
        for event in sorted(s.events, key=lambda event: event.timestamp)
    ]


def week():
    return [event for number in range(30) for event in session(number)]
