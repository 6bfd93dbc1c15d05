"""Versions of Claude Code that we support and that lack some hooks, in a terminal."""

import os
import shlex

import pytest

from tests.e2e import agents
from tests.e2e.agents import npm
from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.e2e.test_interactive import LONG, let_end, turns
from tests.e2e.test_status import watching
from tests.hosts.test_doctor import problems
from tests.hosts.test_readiness import program
from tests.support import cli, wait_until

pytestmark = pytest.mark.timeout(600)

PACKAGE = "@anthropic-ai/claude-code"
#: The oldest version that we support and one from the middle, each with its program.
PROGRAMS = {"2.1.101": ".bin/claude", "2.1.193": f"{PACKAGE}-{npm.PLATFORM}/claude"}


@pytest.fixture(scope="session", params=PROGRAMS)
def version(request, installed_agents):
    npm.install(PACKAGE, request.param)
    return request.param


def test_no_warning_stops_it_and_events_arrive(version, live, claude, tmp_path, monkeypatch):
    live.install("claude-code", "--agent-version", claude.pin[1])
    claude.program = npm.modules(PACKAGE, version) / PROGRAMS[version]
    # A program in a project is not asked for its version, and this repository is one.
    real = shlex.join([*agents.ISOLATE, str(claude.program)])
    launcher = program(tmp_path / "bin/claude", f'PATH={claude.env["PATH"]} exec {real} "$@"')
    monkeypatch.setenv("PATH", str(launcher.parent), prepend=os.pathsep)

    # The hooks of the newest version do stop it, and `doctor` names each that it complains of.
    with monkeypatch.context() as patch:
        patch.setattr(claude, "ready", "Exit and fix manually")
        with Terminal(claude) as terminal:
            warning = terminal.screen()
    assert "Settings Warning" in warning
    for name in ("Interrupt", "PostModelSwitch", "UserPromptExpansion"):
        assert (f'event "{name}"' in warning) == (name in problems(live))

    live.install()
    assert problems(live) == ""
    assert f"Claude Code {version} has no hook for" in cli("doctor").stdout
    with Terminal(claude, {"@@a": [[claude.shell("touch made")]]}) as terminal:
        assert "Settings Warning" not in terminal.screen()
        terminal.type("go @@a now")
        terminal.answer("Do you want to proceed?", "Enter")
        [turn] = wait_until(lambda: live.rows("AfterConversationTurn"), timeout=60)
        terminal.quit()
    live.stop()
    assert (turn["prompt"], turn["status"]) == ("go @@a now", "ok")
    [call] = live.rows("AfterToolExecution")
    assert (call["arguments"]["command"], call["status"]) == ("touch made", "ok")
    for name in ("SessionStart", "PermissionRequested", "SessionEnd"):
        assert len(live.rows(name)) == 1


def test_escape_a_message_and_a_background_command_show_with_no_hook(version, live, claude):
    live.install("claude-code", "--agent-version", version)
    claude.program = npm.modules(PACKAGE, version) / PROGRAMS[version]
    background = ["Bash", {"command": "until test -e over; do sleep 0.1; done"}]
    background[1]["run_in_background"] = True
    long = [claude.shell(LONG)]
    script = {"begin-here": [long, long, [background], [], [], answer(delay=100)]}
    with watching() as becomes, Terminal(claude, script, unasked=True) as terminal:
        terminal.type("begin-here")
        becomes("working", "begin-here", activity=f"Bash: {LONG}")
        terminal.press("Escape")
        becomes("idle", "begin-here", activity="turn interrupted")
        terminal.type("second")
        becomes("working", "second", activity=f"Bash: {LONG}")
        terminal.type("and this")
        terminal.wait_for("queued messages")
        let_end(claude)
        becomes("working", "second\n\nand this", activity="1 task in the background")
        (claude.project / "over").touch()
        assert turns(live, 3) == [
            ("user", "begin-here", "interrupted", 0),
            ("user", "second\n\nand this", "ok", 1),
            ("agent", "second", "ok", 0),
        ]
        if version != "2.1.101":  # Nothing at all shows there, if the answer has not begun.
            terminal.type("third")
            becomes("working", "third")
            terminal.press("Escape")
            becomes("idle", "third", activity="turn interrupted")
