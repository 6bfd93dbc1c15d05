"""Notifications for a session with no desktop, in a real tmux, from real agents too."""

import json
import os
import subprocess
import sys
import tempfile
import time

import pytest
from msgspec.structs import replace

from observers.daemon import checkpoint
from observers.hosts import HOSTS
from observers.notify import terminals, to_terminal
from tests.e2e.terminal import Terminal
from tests.notify.shell import Shell
from tests.notify.test_delivery import findings
from tests.notify.test_terminal import HOST, PARROT
from tests.support import wait_until, write, write_skill

pytestmark = pytest.mark.timeout(600)

#: It notifies once the test has made a file, when the agent's screen has come to rest.
ON_REQUEST = """
def observe(event, skill):
    def look():
        skill.notify("look-here") if (skill.path / "now").exists() else skill.later(0.1, look)
    look()
"""


def picture_at_rest(terminal):
    def is_still():
        before = terminal.picture()
        time.sleep(0.7)
        return before == terminal.picture() and before

    return wait_until(is_still, timeout=60)


@pytest.mark.parametrize("agent", ["claude-code", "codex"], indirect=True)
def test_an_agents_screen_stays_as_it_was(live, agent):
    skill = write_skill(live.home, "waker", "AfterConversationTurn", ON_REQUEST)
    write(live.project / ".git/HEAD", "ref: refs/heads/topic\n")
    live.install(agent.host)
    agent.approve_hooks()
    with Terminal(agent) as terminal, terminal.attach() as user:
        terminal.type("hello there")
        wait_until(lambda: user.received() and live.rows("AfterConversationTurn"), timeout=60)
        before = picture_at_rest(terminal)
        (skill / "now").touch()
        user.wait_for(f"waker: {HOSTS[agent.host].title} in project (topic) - look-here")
        assert terminal.picture() == before
        # Outside tmux the agent's own terminal gets the text. Here tmux plays that terminal.
        [origin] = checkpoint.load(live.layout).hosts[agent.host].origins.values()
        to_terminal.send(replace(origin.terminal, tmux=None, dumb=False), "title", "\x1b[2J text")
        assert picture_at_rest(terminal) == before
        terminal.type("and again")
        wait_until(lambda: user.received() and live.rows("AfterConversationTurn")[1:], timeout=60)
        assert live.rows("AfterConversationTurn")[1]["prompt"] == "and again"


@pytest.fixture
def tmux(home, project):
    """Run a command in a tmux server of the test's own, whose first window has a Python host."""
    write_skill(home, "parrot", "BeforeConversationTurn", PARROT)
    write(project / "host.py", HOST)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def run(*arguments):
            return subprocess.check_output([*run.client, *arguments], text=True).strip()

        run.client = ["tmux", "-u", "-f", os.devnull, "-S", f"{folder}/a,b"]
        run("new-session", "-d", "-s", "agent", sys.executable, "host.py")
        yield run
        run("kill-server")


def test_text_is_no_format_and_no_command_of_tmuxs(tmux, project):
    def say(text):
        tmux("set-buffer", "--", json.dumps(text) + "\n")
        tmux("paste-buffer", "-t", "agent:")

    say("nobody sees this")
    [(level, message)] = wait_until(findings)
    assert (level, "nobody was attached to tmux" in message) == ("note", True)
    assert tmux("display-message", "-p", "-t", "agent:", "#{window_bell_flag}") == "1"

    tmux("new-session", "-d", "-s", "elsewhere", "sleep", "600")
    with Shell({"TMUX": ""}, command=[*tmux.client, "attach", "-t", "elsewhere"]) as user:
        wait_until(lambda: tmux("list-clients"))
        for text in (
            f"#(touch {project}/ran)",
            "#{pid} ##{pid} #[fg=red] ##[fg=red] #H",
            "\"; kill-server; ' \\; $HOME ~ %H 100% {} \u4e16;",
        ):
            say(text)
            user.wait_for(text.replace("#", "\N{FULLWIDTH NUMBER SIGN}"))
        say("fix #12 # now\x1b[2J\nkill-server")
        user.wait_for("parrot: mine in project - fix #12 # now\\x1b[2J kill-server")
        wait_until(lambda: not findings())
        # A crash can take the agent's window with it.
        terminal = terminals.find(int(tmux("display-message", "-p", "-t", "agent:", "#{pane_pid}")))
        tmux("kill-session", "-t", "agent")
        to_terminal.send(terminal, "title", "it crashed")
        user.wait_for("title - it crashed")
    assert not (project / "ran").exists()
