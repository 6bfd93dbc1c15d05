"""Leaving, after the real second release has set a home folder up, and the real Codex approved."""

import os
import subprocess
import sys

import pytest

from observers.hosts import HOSTS
from observers.install.connect import installed_hosts
from tests.e2e import agents, terminal
from tests.hosts import homes
from tests.hosts.homes import snapshot
from tests.hosts.test_added_skills import NAMES, is_current
from tests.support import ROOT, cli, wait_until

RELEASE = "d65c854"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A function that runs the release's command, from this repository's history."""
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", RELEASE]).returncode:
        pytest.skip(f"this clone lacks the release's commit, {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "-C", ROOT, "archive", RELEASE, "observers", "skills", "optional-skills"]
    tar = subprocess.run(archive, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=tar, check=True)

    def run(*arguments):
        command = [sys.executable, "-P", "-m", "observers", *arguments]
        env = os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.usefixtures("empty_home")
@pytest.mark.parametrize("prepare", [homes.bare, homes.in_use])
def test_a_home_folder_that_the_second_release_set_up_ends_as_it_began(live, released, prepare):
    assert released("--version") == "observers 0.1.0\n"
    prepare(live.home)
    before = snapshot(live.home)
    for host in HOSTS:
        released("install", host)
    released("add", *NAMES)
    released("set", "budget", "session_usd=3.5")
    assert installed_hosts(live.layout.folders) == list(HOSTS)
    live.send("UserPromptSubmit", prompt="before the upgrade")
    wait_until(lambda: "before the upgrade" in released("state", "handoff"))

    assert "before the upgrade" in cli("state", "handoff").stdout
    assert "3.5" in cli("set", "budget").stdout
    assert all(is_current(live.home, name) for name in NAMES)
    cli("uninstall", "--all", "--purge", "--yes")
    assert snapshot(live.home) == before


def test_the_approvals_that_codex_wrote_are_taken_out(installed_agents, live, monkeypatch):
    codex = agents.Agent("codex", live.home, live.project)
    command, config = codex.interactive(), live.home / ".codex/config.toml"
    monkeypatch.setattr(codex, "interactive", lambda: command)
    monkeypatch.setitem(terminal._QUESTIONS, "codex", {})
    codex.ready = "Hooks need review"
    # Codex adds this at its first start.
    before = config.read_text() + "[tui]\nscreen_reader_detection_done = true\n"
    config.write_text(before)
    cli("install", "codex")
    with terminal.Terminal(codex) as screen:
        screen.answer("\u203a 1. Review hooks", "Down")
        screen.answer("\u203a 2. Trust all", "Enter")
        wait_until(lambda: live.doctor()["hosts"][1]["approved"])
    cli("uninstall", "--all")
    assert config.read_text() == before
