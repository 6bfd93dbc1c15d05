"""Purging while a real agent works on the prompt that is meant."""

import pytest

from tests.e2e.model import answer
from tests.e2e.test_agents import install
from tests.history.test_purge import holding
from tests.support import cli, wait_until

pytestmark = pytest.mark.timeout(600)


def test_a_running_turn_leaves_no_trace_and_the_next_is_kept(live, agent):
    install(live, agent)
    waits = agent.shell("echo hush-call; touch began; until test -e enough; do sleep 0.1; done")
    script = {"@@a": [[agent.shell("echo hush-early")], [waits], answer(text="hush-answer")]}
    finish = agent.start(agent.command("hush-prompt @@a", False), script)
    try:
        wait_until((agent.project / "began").exists, timeout=120)
        wait_until(lambda: len(live.rows("BeforeToolExecution")) == 2, timeout=60)
        assert holding("hush-prompt")
        session = live.rows("BeforeToolExecution")[0]["session_id"]
        cli("purge", "--session", session[:-1])
        assert holding("hush-") == []
    finally:
        (agent.project / "enough").touch()
        assert finish().code == 0
    live.stop()
    cli("import")
    assert holding("hush-") == []

    assert agent.run("public", {"*": answer(text="In the open.")}, resume=True).code == 0
    live.stop()
    assert holding("hush-") == []
    assert live.rows("AfterConversationTurn")[-1]["prompt"] == "public"
