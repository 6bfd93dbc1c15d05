"""The table of which host gives which event, checked against the registry and recordings."""

import pytest

from observers.hosts import DIALECTS
from tests.hosts import coverage_table
from tests.hosts.test_translation import RECORDINGS, translate
from tests.hosts.with_transcripts import replay
from tests.support import FIXTURES

MCP = {"BeforePluginConnect", "AfterPluginConnect"}
EXIT = {"AppShutdown", "AppCrash"}
#: What a host is said to give, and none of its recordings here shows.
UNRECORDED = {
    # Their transcripts are tested apart from their hooks.
    "claude-code": MCP | {"AfterModelCall"},
    "codex": MCP | {"AfterModelCall", "AgentError", "ToolError"},
    "gemini-cli": MCP,
    "qwen-code": MCP,
    # Only the daemon sees a process exit.
    "cursor": EXIT,
    "vscode": EXIT,
    "devin-cli": EXIT,
    # And only the gate denies a call of these.
    "grok-build": EXIT | {"PermissionResolved"},
    "unknown": EXIT | {"PermissionResolved"},
}


def test_the_table_in_the_docs_says_what_each_host_gives():
    page = coverage_table.PAGE.read_text()
    assert page == coverage_table.refreshed(page), "Run: python -m tests.hosts.coverage_table"
    assert page == coverage_table.refreshed(page.replace("| direct |", "| inferred |", 1))


@pytest.mark.parametrize("host", DIALECTS)
def test_a_host_is_said_to_give_what_its_recordings_give(host, home):
    found = [event for of, name in RECORDINGS if of == host for event in translate(host, name)]
    for folder in FIXTURES.glob(f"transcripts/{host}/*"):
        found += replay(host, folder.name, home)
    direct = {type(event).__name__ for event in found if not event.inferred}
    seen, said = {type(event).__name__ for event in found}, DIALECTS[host]
    assert seen == (said.direct | said.inferred) - UNRECORDED.get(host, set())
    assert direct == said.direct & seen
