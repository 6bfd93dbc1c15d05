"""The real coding agents, each run offline against a scripted model.

    agent = Agent("claude-code", home, project)
    run = agent.run("go @@a", {"@@a": [[agent.shell("echo hi")]]})

Every run has a loopback-only network namespace, an environment of its own and a dummy key.
"""

import functools
import shutil
import subprocess

from tests.e2e.agents import (
    claude_code,
    codex,
    copilot_cli,
    gemini_cli,
    npm,
    opencode,
    pi,
    qwen_code,
)
from tests.e2e.agents.base import ISOLATE

__all__ = ["DRIVERS", "ISOLATE", "Agent", "older", "prepare"]

DRIVERS = {
    driver.host: driver
    for driver in (
        claude_code.ClaudeCode,
        codex.Codex,
        gemini_cli.GeminiCli,
        copilot_cli.CopilotCli,
        qwen_code.QwenCode,
        opencode.OpenCode,
        pi.Pi,
    )
}


@functools.cache
def prepare():
    """Install the pinned agents if they are not there. A missing prerequisite is an error."""
    for program in ("npm", "git", "unshare"):
        assert shutil.which(program), f"the end-to-end tests need `{program}` on the PATH"
    probe = subprocess.run([*ISOLATE, "true"], capture_output=True, text=True)
    assert probe.returncode == 0, f"the end-to-end tests need network namespaces: {probe.stderr}"
    for pin in (npm.NODE, *(driver.pin for driver in DRIVERS.values())):
        npm.install(*pin)


def older(package, version):
    """Install another version of an agent, and return the folder that has its command."""
    return npm.install(package, version) / ".bin"


def Agent(host, home, project, *, repository=True):
    """Return the agent of that name, set up in a throw-away `home` to work in `project`.

    With `repository`, that folder is made the root of one.
    """
    prepare()
    return DRIVERS[host](home, project, repository)
