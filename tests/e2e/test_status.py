"""`observers status --watch` beside real agents, at their real dialogs."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from tests.e2e.model import answer
from tests.e2e.terminal import Terminal
from tests.support import cli, wait_until

pytestmark = pytest.mark.timeout(600)

#: For each agent: the words of its dialog, and the arguments that make a shell call open it.
DIALOGS = {
    "claude-code": ("Do you want to proceed?", {}),
    "codex": ("Yes, proceed", {"sandbox_permissions": "require_escalated", "justification": "?"}),
    "gemini-cli": ("Allow once", {}),
}


@contextmanager
def watching():
    """Yield a function that waits until the live view shows one session in a state."""
    command = [sys.executable, "-I", "-m", "observers", "status", "--watch", "--all", "--json"]
    frames = [[]]

    def read():
        for line in watcher.stdout:
            frames.append(json.loads(line)["sessions"])

    def becomes(state, prompt, **fields):
        def fits():
            shown = [(each["state"], each["prompt"], each["doubt"]) for each in frames[-1]]
            if shown == [(state, prompt, None)] and fields.items() <= frames[-1][0].items():
                return frames[-1][0]
            return None

        try:
            return wait_until(fits, timeout=60)
        except AssertionError:
            pytest.fail(f"It is not {state}: {frames[-1]}\n{cli('log').stdout}")

    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        (reader := threading.Thread(target=read)).start()
        try:
            yield becomes
        finally:
            watcher.terminate()
            reader.join()


@pytest.mark.parametrize("agent", DIALOGS, indirect=True)
def test_a_dialog_that_is_approved_one_that_is_cancelled_and_a_kill(live, agent):
    live.install(agent.host)
    agent.approve_hooks()
    dialog, escalation = DIALOGS[agent.host]
    # It runs until the test lets it end.
    long = "touch began; until test -e enough; do sleep 0.1; done"
    calls = [agent.shell(command) for command in (long, "touch never")]
    for _, arguments in calls:
        arguments |= escalation
    script = {"begin-here": [[calls[0]], [], [calls[1]], answer(delay=100)]}
    with watching() as becomes, Terminal(agent, script) as terminal:
        terminal.type("begin-here")
        terminal.wait_for(dialog)
        session = becomes("waiting", "begin-here")
        assert (session["host"], session["project"]) == (agent.host, str(agent.project))
        assert session["activity"].endswith(f": {long}")
        assert cli("status").stdout.splitlines()[1].startswith("waiting  ")

        terminal.answer(dialog, "Enter")
        wait_until((agent.project / "began").exists)
        assert becomes("working", "begin-here")["activity"].endswith(f": {long}")
        wait_until(lambda: live.rows("PermissionResolved"))
        (agent.project / "enough").touch()
        assert becomes("idle", "begin-here")["known_cost_usd"] > 0
        [turn] = json.loads(cli("report", "--last", "--json").stdout)["turns"]
        assert (turn["time"]["waiting_ms"] > 0, turn["time"]["tool_or_waiting_ms"]) == (True, 0)

        terminal.type("second")
        terminal.wait_for(dialog)
        becomes("waiting", "second")
        terminal.answer(dialog, "Escape")
        assert becomes("idle", "second")["activity"] == "turn interrupted"

        terminal.type("third")
        becomes("working", "third")
        terminal.kill()
        becomes("crashed", "third")
    assert json.loads(cli("status", "--json").stdout)["sessions"] == []
