"""Claude Code's hook command, which guests run too, in the real Copilot CLI and Claude Code."""

import signal

import pytest

from tests.e2e import agents
from tests.e2e.agents import npm
from tests.e2e.test_agents import signal_in_a_call
from tests.e2e.test_older_claude import PACKAGE, PROGRAMS
from tests.support import wait_until, write

pytestmark = pytest.mark.timeout(600)

GUARD = """\
hooks:
  before_tool_use:
    - command: echo >>~/judged; if grep -q forbidden; then echo No.; exit 2; fi
"""


@pytest.mark.parametrize(
    "hosts", [["claude-code"], ["claude-code", "copilot-cli"]], ids=" and ".join
)
def test_copilot_cli_is_counted_once_and_as_itself(live, installed_agents, home, project, hosts):
    copilot = agents.Agent("copilot-cli", home, project)
    write(live.layout.folders.hooks_file, GUARD)
    for host in hosts:
        live.install(host, "--gate")
    write(project / ".claude/settings.json", live.settings("claude-code").read_text())
    steps = [copilot.shell("exit 3"), copilot.shell("touch forbidden"), copilot.delegate("do @@b")]
    script = {"@@a": [[step] for step in steps], "@@b": [[copilot.shell("echo child")]]}
    run = copilot.run("go @@a", script)
    assert run.code == 0, run.output
    live.stop()
    calls = live.rows("AfterToolExecution")
    assert [row["status"] for row in calls] == ["error", "denied", "ok", "ok"]
    assert not (project / "forbidden").exists()
    assert (home / "judged").read_text() == "\n" * len(calls)
    once = live.rows(
        "SessionStart", "AfterConversationTurn", "AfterSubAgentExecution", "SessionEnd"
    )
    assert len(once) == 4
    assert {row["host"] for row in calls + once} == {"copilot-cli"}
    assert len(live.rows("AfterModelCall")) == 6


@pytest.mark.parametrize("options", [(), ("--gate",)])
def test_a_claude_code_that_gives_no_process_id_is_seen_to_crash(live, claude, options):
    oldest = "2.1.101"
    npm.install(PACKAGE, oldest)
    claude.program = npm.modules(PACKAGE, oldest) / PROGRAMS[oldest]
    write(live.layout.folders.hooks_file, GUARD)
    live.install("claude-code", "--agent-version", oldest, *options)
    signal_in_a_call(live, claude, signal.SIGKILL)
    [crash] = wait_until(lambda: live.rows("AppCrash"), timeout=60)
    assert crash["host"] == "claude-code"
