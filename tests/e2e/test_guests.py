"""The real Copilot CLI, running Claude Code's hooks from a project's settings."""

import pytest

from tests.e2e import agents
from tests.support import write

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
