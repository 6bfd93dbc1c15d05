"""Replacing and withdrawing notifications on a real notification service."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from observers import Runtime, events
from tests.e2e.test_notifications import desktop
from tests.support import wait_until, write_skill

__all__ = ["desktop"]
pytestmark = pytest.mark.timeout(600)

#: A prompt is `SKILL KEY TEXT`, or `SKILL KEY` to dismiss.
KEYED = """
def observe(event, skill):
    name, key, *text = event.prompt.split()
    if name == skill.name:
        skill.notify(text[0], key=key) if text else skill.dismiss(key)
"""


@pytest.fixture(autouse=True)
def skills(home):
    for name in ("one", "two"):
        write_skill(home, name, "BeforeConversationTurn", KEYED)


def senders(home):
    """Return the running senders that have this home folder."""
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            is_sender = b"observers.notify.sender" in Path(f"/proc/{pid}/cmdline").read_bytes()
            if is_sender and f"HOME={home}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
    return found


def test_keys_are_each_skills_own_and_outlive_the_daemon(live, desktop):
    def send(*prompts):
        for prompt in prompts:
            live.send("UserPromptSubmit", prompt=prompt, env=desktop.env)
        live.stop()
        wait_until(lambda: not senders(live.home))
        return desktop.count()

    live.install()
    assert send("one a old", "one b answered", "two b other") == 3
    assert send("one a new", "one b", "one unknown") == 2
    assert sorted(text for _, text in desktop.open()) == ["new", "other"]
    assert len(live.rows("notification_dismissed")) == 1


def host_says(desktop, monkeypatch, *prompts):
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", desktop.env["DBUS_SESSION_BUS_ADDRESS"])
    with Runtime.load(scopes=["user"]) as runtime:
        for prompt in prompts:
            runtime.emit(events.BeforeConversationTurn(prompt=prompt, event_id=prompt))


def test_senders_that_overtake_each_other_leave_nothing_stale(home, project, desktop, monkeypatch):
    host_says(desktop, monkeypatch, "one a shown")
    wait_until(desktop.count)
    os.kill(desktop.dunst.pid, signal.SIGSTOP)
    try:
        for prompt in ("one a 2", "one b 1", "one a", "one b 2", "one c 1", "one b 3", "one c"):
            host_says(desktop, monkeypatch, prompt)
    finally:
        os.kill(desktop.dunst.pid, signal.SIGCONT)
    wait_until(lambda: not senders(home))
    assert desktop.open() == [("one in project", "3")]


def test_repeated_events_end_as_they_did_the_first_time(home, project, desktop, monkeypatch):
    for _ in range(2):
        host_says(desktop, monkeypatch, "one a first", "one a", "one a second")
        wait_until(lambda: not senders(home))
    assert desktop.open() == [("one in project", "second")]


def test_a_new_services_notification_of_that_id_is_left_alone(home, project, desktop, monkeypatch):
    host_says(desktop, monkeypatch, "one a lost")
    wait_until(lambda: not senders(home))
    desktop.restart_service()
    for prompt in ("two z kept", "one a"):
        host_says(desktop, monkeypatch, prompt)
        wait_until(lambda: not senders(home))
    assert desktop.open() == [("two in project", "kept")]
