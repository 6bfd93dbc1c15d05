"""The command that `search` and `show` print takes each real agent back into its session."""

import json

import pytest

from observers.hosts import HOSTS
from tests.e2e import agents
from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import install
from tests.support import cli, git, json_lines, wait_until

pytestmark = pytest.mark.timeout(600)


def awkward_folder(project):
    """Return a subfolder of a worktree, with a name that a shell would split and expand."""
    git("init", "-q", project)
    git("-C", project, "commit", "--allow-empty", "-m", "Start")
    tree = project.with_name("the tree")
    git("-C", project, "worktree", "add", "--detach", tree)
    folder = tree / 'it\'s "$HOME" & café'
    folder.mkdir()
    return folder


@pytest.mark.parametrize("host", agents.DRIVERS)
def test_the_printed_command_resumes_the_conversation(installed_agents, live, home, project, host):
    folder = awkward_folder(project)
    agent = agents.Agent(host, home, folder, repository=False)
    install(live, agent)
    first = agent.run("Name the heron", {"*": answer(text="Call it Gwendolyn.")})
    assert first.code == 0, first.output
    live.stop()

    [match] = json_lines("search", "gwendolyn")[0]["matches"]
    assert (match["host"], match["field"]) == (host, "response")
    assert match["project"] == str(folder.parent)
    shown = cli("show", match["session_id"][:8]).stdout
    assert "> Name the heron" in shown
    command = shown.splitlines()[-1]
    assert command == match["resume"]

    agent.type_in_a_shell(HOSTS[host].settings.program, command)
    agent.ready = "Gwendolyn"
    with Terminal(agent, {"*": answer(text="Still that.")}) as terminal:
        terminal.type("Say it again")
        terminal.wait_for("Still that.")
        wait_until(lambda: len(live.rows("AfterConversationTurn")) == 2, timeout=60)
    sent = [json.dumps(request) for request in terminal.run.requests]
    words = ("Name the heron", "Call it Gwendolyn.", "Say it again")
    assert any(all(each in request for each in words) for request in sent)
    live.stop()
    turns = json_lines("show", match["session_id"])[0]["turns"]
    assert [turn["response"] for turn in turns] == ["Call it Gwendolyn.", "Still that."]
