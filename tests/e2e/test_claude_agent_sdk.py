"""A program built on the real Claude Agent SDK, observed through Claude Code's hooks."""

import sys

import pytest

from tests.e2e.model import INPUT_TOKENS
from tests.e2e.test_agents import received, watch
from tests.support import write

pytestmark = pytest.mark.timeout(600)

PROGRAM = """
import asyncio
from claude_agent_sdk import ClaudeAgentOptions, query

async def main():
    for prompt, more in (("go @@a", {}), ("unseen", {"setting_sources": ["project"]})):
        options = ClaudeAgentOptions(allowed_tools=["Bash"], permission_mode="default", **more)
        async for _ in query(prompt=prompt, options=options):
            pass

asyncio.run(main())
"""


def test_it_is_observed_and_gated_unless_it_leaves_out_the_users_settings(live, claude):
    guard = "grep -q forbidden || exit 0; exit 2"
    write(live.layout.folders.hooks_file, f"hooks:\n  before_tool_use:\n    - command: {guard}\n")
    watch(live, claude, "--gate")
    script = {"@@a": [[claude.shell("touch forbidden")], [claude.shell("touch allowed")]]}
    run = claude.start([sys.executable, "-c", PROGRAM], script)()
    assert (run.code, len(run.requests)) == (0, 4), run.output
    assert [(live.project / name).exists() for name in ("forbidden", "allowed")] == [False, True]
    pick = received(live)
    assert pick("AfterToolExecution", "host", "status") == [
        ("claude-code", "denied"),
        ("claude-code", "ok"),
    ]
    turns = pick("AfterConversationTurn", "prompt", "status", "input_tokens")
    assert turns == [("go @@a", "ok", INPUT_TOKENS * 3)]
    assert pick.names[-2:] == ["SessionEnd", "AppShutdown"]
