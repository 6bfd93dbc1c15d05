"""A reader that has gone, as after `| head`, is no error."""

import json
import os
import subprocess
import sys

import pytest

from tests.report.story import journal
from tests.report.week import week
from tests.support import FIXTURES, cli, json_lines, write_skill

OBSERVERS = [sys.executable, "-m", "observers"]


def unread(*arguments, stderr_too=False, **variables):
    """Run a command whose reader has gone before it starts. Return its exit code and stderr."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        result = subprocess.run(
            [*OBSERVERS, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe if stderr_too else subprocess.PIPE,
            env=os.environ | variables,
            timeout=120,
        )
    return result.returncode, result.stderr or b""


def test_every_way_of_printing_ends_quietly(project):
    journal(project, week())
    for command in (
        *("--version", "--help", "log --help", "events", "status --json", "status --watch"),
        *("report", "report --json", "report --by day", "log", "log --follow", "export"),
        *("search test", "show --last"),
    ):
        assert unread(*command.split()) == (0, b""), command
    assert unread("report", PYTHONUNBUFFERED="1") == (0, b"")


@pytest.mark.parametrize("command", ["log", "log --json --follow", "export"])
def test_a_reader_may_leave_half_way(project, command):
    journal(project, week() * 2)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*OBSERVERS, *command.split()], **pipes) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.wait(120), process.stderr.read()) == (0, b"")


def test_a_command_that_changes_something_finishes(project):
    recording = FIXTURES / "hosts/claude-code/setup_cwd.jsonl"
    replay = ("replay", recording, "--host", "claude-code", "--record")
    assert unread(*replay, PYTHONUNBUFFERED="1") == (0, b"")
    assert json_lines("log", "--event", "SessionEnd")
    assert unread("add", "budget", "handoff", stderr_too=True, PYTHONUNBUFFERED="1")[0] == 0
    listed = json.dumps(json.loads(cli("list", "--json").stdout))
    assert all(f'"{name}"' in listed for name in ("budget", "handoff"))


def test_a_failure_keeps_its_exit_code(project):
    write_skill(project, "broken", "NoSuchEvent")
    assert unread("verify", PYTHONUNBUFFERED="1")[0] == 1
    assert unread("log", "--no-such-option", stderr_too=True)[0] == 2
