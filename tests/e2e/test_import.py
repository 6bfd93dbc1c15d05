"""A real agent's session that is both observed and imported is counted once, in either order."""

from collections import Counter

import pytest

from observers.paths import Folders
from tests.e2e import agents
from tests.e2e.model import INPUT_TOKENS, OUTPUT_TOKENS, answer
from tests.e2e.terminal import Terminal
from tests.history.helpers import events, imported, record, usage
from tests.support import wait_until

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


def background_work(agent):
    """Return a script of two turns. The end of its sub-agent makes a third."""
    slow = agent.shell("touch begun; sleep 4")
    if agent.host == "codex":
        return {"@@a": [[slow], [], [agent.delegate("help @@b")]]}
    name, arguments = agent.delegate("help @@b")
    return {"@@a": [[slow], [], [[name, arguments | {"run_in_background": True}]]]}


def story():
    fields = ("event", "origin", "prompt", "status", "background_tasks")
    rows = events("AfterConversationTurn", "AfterSubAgentExecution", "AfterToolExecution")
    # The empty turn that we infer for a task's end is in no transcript.
    rows = [row for row in rows if not (row.get("inferred") and row.get("origin") == "agent")]
    return Counter(tuple(map(row.get, fields)) for row in rows)


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_an_interactive_session_is_imported_as_it_was_seen(
    installed_agents, live, home, project, host
):
    agent = agents.Agent(host, home, project)
    live.install(host)
    agent.approve_hooks()
    script = background_work(agent)
    script["@@b"] = [answer(delay=4)]
    options = ["--allowedTools", "Bash,Agent"] if host == "claude-code" else []
    if host == "codex":
        command = agent.interactive()
        agent.interactive = lambda: [command[0], "-a", "never", "-s", "danger-full-access"]
    with Terminal(agent, script, *options) as terminal:
        terminal.type("go @@a now")
        wait_until((project / "begun").exists, timeout=60)
        terminal.type("and be quick")
        wait_until(lambda: live.rows("AfterConversationTurn"), timeout=60)
        terminal.type("hand it over")
        wait_until(lambda: live.rows("AfterSubAgentExecution"), timeout=60)
        wait_until(lambda: len(live.rows("AfterConversationTurn")) == 3, timeout=60)
        terminal.quit()
    live.stop()
    seen, work = story(), counts(*WORK)
    assert seen["AfterConversationTurn", "user", "go @@a now\n\nand be quick", "ok", 0] == 1
    assert seen["AfterConversationTurn", "user", "hand it over", "ok", 1] == 1

    assert imported()["problems"] == []
    assert (story(), counts(*WORK)) == (seen, work)

    for file in Folders.find().state.glob("journal.db*"):
        file.unlink()
    imported()
    assert story() == seen
