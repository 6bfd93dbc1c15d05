"""Notifications on a real notification service, from the daemon and from real agents."""

import os
import signal
from contextlib import suppress

import pytest

from observers import Runtime, events
from observers.hosts import HOSTS
from tests.e2e import agents
from tests.e2e.desktop import Desktop
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import PRICES
from tests.notify.receiver import Receiver
from tests.support import cli, wait_until, write, write_config, write_skill

pytestmark = pytest.mark.timeout(600)

PARROT = "def observe(event, skill):\n    skill.notify(event.prompt)\n"
TITLE = "parrot: Claude Code in project"


@pytest.fixture
def desktop():
    with Desktop() as desktop:
        yield desktop


def connect(live, agent, desktop):
    """Install us, and start the daemon from a session that has no desktop."""
    for host in dict.fromkeys(("claude-code", agent.host)):
        live.install(host)
    agent.approve_hooks()
    live.send("SessionEnd", session_id="warm-up")
    live.daemon()
    agent.env |= desktop.env
    write(live.project / ".git/HEAD", "ref: refs/heads/topic\n")


def test_an_agent_that_fails_one_command_three_times_gives_one_notification(live, agent, desktop):
    write_config(live.home, PRICES)
    cli("add", "notifier", "loop-detector", "budget", "untested-edits", "handoff")
    cli("set", "notifier", "long_turn_seconds=600")
    connect(live, agent, desktop)
    run = agent.run("go @@a", {"@@a": [[agent.shell("echo no; exit 3")]] * 3})
    assert run.code == 0, run.output
    live.stop()
    [record] = live.rows("notification", "failure", "dropped")
    text, title = record["data"]["text"], HOSTS[agent.host].title
    assert text.startswith("The same call has failed 3 times running: ")
    assert text.endswith(" echo no; exit 3")
    assert wait_until(desktop.shown) == [(f"loop-detector: {title} in project (topic)", text)]


def test_a_permission_is_shown_only_while_it_is_left_open(live, installed_agents, desktop):
    claude = agents.Agent("claude-code", live.home, live.project)
    cli("add", "notifier")
    cli("set", "notifier", "wait_seconds=8", "long_turn_seconds=600")
    connect(live, claude, desktop)
    script = {"@@a": [[claude.shell("touch quick")], [claude.shell("touch slow")]]}
    with Terminal(claude, script) as terminal:
        terminal.type("go @@a")
        terminal.wait_for("Do you want to proceed?")
        # An Enter that comes just as the question appears can be lost.
        wait_until(lambda: live.rows("PermissionRequested"))
        for _ in range(3):
            terminal.press("Enter")
            with suppress(AssertionError):
                wait_until((live.project / "quick").exists, timeout=2)
                break
        wait_until(desktop.count, timeout=60)
        terminal.answer("Do you want to proceed?", "Enter")
        wait_until(lambda: not desktop.count())
    [(title, text)] = desktop.shown()
    assert title == "notifier: Claude Code in project (topic)"
    assert text.endswith("Bash touch slow")


def test_each_session_reaches_its_own_desktop_even_if_another_is_frozen(live, desktop):
    write_skill(live.home, "parrot", "BeforeConversationTurn", PARROT)
    live.install()
    markup = '--help <b>bold</b> & <a href="x">link</a>'
    with Desktop() as other:
        os.kill(other.dunst.pid, signal.SIGSTOP)
        try:
            live.send("UserPromptSubmit", session_id="a", prompt="for the other", env=other.env)
            live.send("UserPromptSubmit", session_id="b", prompt=markup, env=desktop.env)
            escaped = '--help &lt;b&gt;bold&lt;/b&gt; &amp; &lt;a href="x"&gt;link&lt;/a&gt;'
            assert wait_until(desktop.shown) == [(TITLE, escaped)]
        finally:
            os.kill(other.dunst.pid, signal.SIGCONT)
        assert wait_until(other.shown) == [(TITLE, "for the other")]


def test_a_batch_that_is_sent_again_after_a_kill_does_not_notify_again(live, desktop):
    write_skill(live.home, "parrot", "BeforeConversationTurn", PARROT)
    stuck = "import os, time\ndef observe(e):\n    while os.path.exists({!r}): time.sleep(0.05)\n"
    (hold := live.project / "hold").touch()
    write_skill(live.home, "stuck", "BeforeConversationTurn", stuck.format(str(hold)))
    write_config(live.home, "workers.timeout = 300\n")
    live.install()
    live.send("UserPromptSubmit", prompt="first", env=desktop.env)
    wait_until(desktop.shown)
    live.kill_daemon()
    assert list(live.layout.outbox.iterdir())
    hold.unlink()
    live.send("UserPromptSubmit", prompt="second", env=desktop.env)
    wait_until(lambda: len(desktop.shown()) > 1)
    assert [text for _, text in desktop.shown()] == ["first", "second"]


def test_the_daemon_stays_for_a_call_that_a_skill_has_set(live, desktop):
    code = "def observe(event, skill):\n    skill.later(3, lambda: skill.notify('now'))\n"
    write_skill(live.home, "alarm", "BeforeConversationTurn", code)
    write_config(live.home, "daemon.idle_seconds = 0.5\n")
    live.install()
    live.send("UserPromptSubmit", prompt="go", env=desktop.env)
    assert wait_until(desktop.shown) == [("alarm: Claude Code in project", "now")]


def test_a_python_host_and_doctor_reach_their_own_desktop(home, project, desktop, monkeypatch):
    write_skill(home, "parrot", "BeforeConversationTurn", PARROT)
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", desktop.env["DBUS_SESSION_BUS_ADDRESS"])
    with Runtime.load() as runtime:
        runtime.emit(events.BeforeConversationTurn(prompt="héllo 世界"))
    assert wait_until(desktop.shown) == [("parrot in project", "héllo 世界")]
    with Receiver() as receiver:
        write_config(home, f'notify.urls = ["{receiver.url}"]\n')
        assert cli("doctor", "--notify", code=None, process=True).stdout.count("took the test") == 2
        assert receiver.texts == [desktop.shown()[1][1]]

    write_config(home, "")
    desktop.dunst.terminate()
    desktop.dunst.wait()
    said = cli("doctor", "--notify", code=1).stdout
    assert "the desktop failed" in said
    assert "no notification service took it" in said


def test_a_skill_that_changed_while_no_daemon_ran_notifies_the_first_session(live, desktop):
    write_skill(live.home, "parrot", "BeforeConversationTurn", PARROT)
    cli("allow", "parrot", "--network")
    write_skill(live.home, "parrot", "BeforeConversationTurn", PARROT + "# Other code.\n")
    live.install()
    live.send("SessionStart", env=desktop.env)
    [(title, text)] = wait_until(desktop.shown)
    assert title == "observers in project"
    assert text.endswith("observers allow user:parrot --renew")
