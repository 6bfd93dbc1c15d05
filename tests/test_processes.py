"""Other tests run commands in their own process. Here each runs once as a user starts it."""

import json

from observers.cli import COMMANDS
from tests.support import cli

PAYLOAD = json.dumps({"hook_event_name": "SessionStart", "session_id": "s", "source": "startup"})
# In order: the arguments, the input, the exit code, and a piece of what is printed.
STEPS = [
    (["demo"], "", 0, "trust"),
    (["new", "watcher"], "", 0, "watcher"),
    (["verify"], "", 0, "0 problems"),
    (["add", "budget"], "", 0, "Added"),
    (["remove", "budget"], "", 0, "Removed"),
    (["events"], "", 0, "BeforeToolExecution"),
    (["deny"], "", 0, "project"),
    (["untrust"], "", 0, "project"),
    (["trust", "--yes"], "", 0, "watcher"),
    (["try", "watcher"], "", 0, "watcher"),
    (["allow", "watcher", "--network"], "", 0, "network"),
    (["set", "watcher"], "", 0, "no settings"),
    (["state", "watcher"], "", 0, "{}"),
    (["disable", "watcher"], "", 0, "watcher"),
    (["enable", "watcher"], "", 0, "watcher"),
    (["list"], "", 0, "watcher"),
    (["emit", "tool:before", "tool_name=Grep"], "", 0, ""),
    (["check", "tool:before", "tool_name=Grep", "--json"], "", 0, '"allowed": true'),
    (["hooks", "verify"], "", 0, "hooks.yml"),
    (["replay", "-", "--host", "claude-code"], PAYLOAD, 0, ""),
    (["import"], "", 0, "no transcripts"),
    (["status", "--json"], "", 0, "sessions"),
    (["log"], "", 0, "Grep"),
    (["report"], "", 0, "Grep"),
    (["search", "no such words", "--json"], "", 0, '"matches"'),
    (["show", "no-such-id"], "", 1, "observers search"),
    (["export"], "", 0, "Grep"),
    (["install", "claude-code"], "", 0, "settings.json"),
    (["uninstall", "claude-code"], "", 0, "settings.json"),
    (["stop"], "", 0, ""),
    (["doctor"], "", 1, "No host is installed"),
    (["purge", "--yes"], "", 0, ""),
]


def test_every_command_works_as_a_process_of_its_own(project):
    commands = {name for names in COMMANDS.values() for name in names}
    assert {arguments[0] for arguments, *_ in STEPS} == commands
    for arguments, input, code, expected in STEPS:
        result = cli(*arguments, input=input, code=code, process=True)
        assert expected in result.stdout + result.stderr, arguments


def test_a_command_gives_the_same_result_in_this_process(project, home):
    for arguments in (
        ["list"],
        ["replay", "-", "--host", "codex"],
        ["--version"],
        ["log", "--bad"],
        ["disable", "nö"],
    ):
        here, there = (
            cli(*arguments, input="{", code=None, cwd=home, process=process)
            for process in (False, True)
        )
        assert vars(here) | {"args": None} == vars(there) | {"args": None}
