"""Real agents that are too old for our hooks, or whose settings switch hooks off."""

import json
import os
import shutil
from pathlib import Path

import pytest

from observers.hosts import HOSTS
from observers.hosts.engine import obstacles
from tests.e2e import agents
from tests.hosts.test_doctor import problems
from tests.hosts.test_readiness import SWITCHES, program, put
from tests.support import cli, write

pytestmark = pytest.mark.timeout(600)

NOTHING_SET = [(host, None, None) for host in HOSTS]


@pytest.fixture(scope="session")
def older_claude(installed_agents):
    """The last version that a hook of ours harms, and the first that it does not."""
    return [agents.older("@anthropic-ai/claude-code", v) for v in ("2.1.100", "2.1.101")]


def test_installing_never_switches_off_claude_codes_permission_rules(
    older_claude, live, tmp_path, monkeypatch
):
    agent = agents.Agent("claude-code", live.home, live.project)
    rules = json.dumps({"permissions": {"deny": ["Bash(touch:*)"]}})
    settings = write(live.settings("claude-code"), rules)
    # A program in a project is not asked for its version, and this repository is one.
    old, new = (
        shutil.copytree(folder.parent, tmp_path / name, symlinks=True) / ".bin"
        for name, folder in zip(("old", "new"), older_claude, strict=True)
    )

    def use(folder):
        agent.program = folder / "claude"
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def rule_holds():
        run = agent.run("go @@a", {"@@a": [[agent.shell("touch made")]]})
        assert (run.code, len(run.requests)) == (0, 2), run.output
        return not (live.project / "made").exists()

    use(old)
    assert "Claude Code 2.1.100" in cli("install", "claude-code", code=1).stderr
    assert settings.read_text() == rules
    assert rule_holds()

    use(new)
    live.install()
    assert rule_holds()
    live.stop()
    assert len(live.rows("BeforeToolExecution")) == 1
    assert problems(live) == ""

    # The hooks for an unknown version are those that even the old one knows.
    cli("uninstall", "claude-code")
    use(program(tmp_path / "silent/claude", "exit 1").parent)
    assert "version is unknown" in live.install().stdout
    use(old)
    assert rule_holds()

    # Going back from the newest version to the old one shows the harm, and `doctor` names it.
    live.install("claude-code", "--agent-version", agent.pin[1])
    assert not rule_holds()
    assert "your permission rules included" in problems(live)


@pytest.mark.parametrize(("host", "name", "content"), [*NOTHING_SET, *SWITCHES])
def test_doctor_explains_each_setting_that_silences_the_real_agent(
    installed_agents, live, host, name, content
):
    agent, machine = agents.Agent(host, live.home, live.project), obstacles.SYSTEM_ROOT
    agent.etc = write(machine / "etc/passwd", f"root:x:0:0::{live.home}:/bin/bash\n").parent
    # Copilot CLI does not start without the machine's public root certificates.
    roots = "ssl/certs/ca-certificates.crt"
    write(agent.etc / roots, Path("/etc", roots).read_text())
    live.install(host)
    agent.approve_hooks()
    if host == "codex":
        with open(live.home / ".codex/config.toml", "a") as config:
            config.write(f'[projects."{live.project}"]\ntrust_level = "trusted"\n')
    path = name and put(machine, live.project, name, content)
    run = agent.run("go")
    assert (run.code, len(run.requests)) == (0, 1), run.output
    live.stop()
    if path:
        assert live.rows("SessionStart") == []
        assert f"in {path}, so our hooks do not run" in problems(live)
    else:
        assert (len(live.rows("SessionStart")), problems(live)) == (1, "")


@pytest.mark.parametrize("name", ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"])
def test_doctor_explains_each_variable_that_silences_claude_code(
    installed_agents, live, monkeypatch, name
):
    agent = agents.Agent("claude-code", live.home, live.project)
    live.install()
    agent.env[name] = "1"
    monkeypatch.setenv(name, "1")
    assert agent.run("go").code == 0
    live.stop()
    assert live.rows("SessionStart") == []
    assert f"`{name}` is set" in problems(live)
