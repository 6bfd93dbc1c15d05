"""A real agent's session that is both observed and imported is counted once, in either order."""

from collections import Counter

import pytest

from observers.paths import Folders
from tests.e2e import agents
from tests.e2e.model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.history.helpers import events, imported, record, usage

pytestmark = pytest.mark.timeout(600)

WORK = ("BeforeConversationTurn", "AfterConversationTurn", "BeforeToolExecution")
WORK += ("AfterToolExecution", "ToolError", "AfterFileEdit", "AfterModelCall")


def counts(*names):
    return Counter((row["event"], row.get("status")) for row in events(*names) if row["session_id"])


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini-cli"])
def test_hooks_and_the_transcript_tell_of_one_session(installed_agents, live, home, project, host):
    agent = agents.Agent(host, home, project)
    live.install(host)
    agent.approve_hooks()
    steps = [agent.shell("echo hi"), agent.shell("exit 3"), agent.create("new.txt", "x")]
    runs = [agent.run("go @@a", {"@@a": [[s] for s in steps]}), agent.run("more", resume=True)]
    assert [run.code for run in runs] == [0, 0], runs[0].output + runs[1].output
    live.stop()
    served = sum(len(run.served) for run in runs)
    tokens = served, served * INPUT_TOKENS, served * OUTPUT_TOKENS
    observed, everything, work = events(), counts(), counts(*WORK)

    assert imported()["problems"] == []
    assert (usage(), counts()) == (tokens, everything)

    for file in Folders.find().state.glob("journal.db*"):
        file.unlink()
    imported()
    assert (usage(), counts(*WORK)) == (tokens, work)
    record(observed)
    assert (usage(), counts()) == (tokens, everything)
