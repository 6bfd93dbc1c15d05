"""Our tokens are those that the scripted model served, and our cost is Claude Code's own."""

import json
from datetime import datetime

import pytest

from tests.e2e.agents import Agent
from tests.e2e.model import USAGE, answer
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import install
from tests.support import cli, wait_until, write

pytestmark = pytest.mark.timeout(600)

#: Enough that a request, or the price of an hour's cache, is worth many cents.
DEAR = {
    "input_tokens": 60_000,
    "output_tokens": 3000,
    "cache_read_tokens": 20_000,
    "cache_write_tokens": 30_000,
    "cache_write_1h_tokens": 25_000,
}
#: A user's hook that overrules the first stop, and takes longer than we wait for tokens.
OVERRULE = "test -e ~/stopped && exit 0; touch ~/stopped; sleep 2; echo Go on. >&2; exit 2"


def tokens(rows):
    return {name: sum(row.get(name) or 0 for row in rows) for name in USAGE}


def cost():
    return json.loads(cli("report", "--json").stdout)["totals"]["cost_usd"]


def add_stop_hook(live, agent):
    event = "AfterAgent" if agent.host == "gemini-cli" else "Stop"
    settings = live.settings(agent.host)
    before = json.loads(settings.read_text()) if settings.exists() else {}
    hooks = {event: [{"hooks": [{"type": "command", "command": OVERRULE}]}]}
    write(settings, json.dumps({**before, "hooks": hooks}))


def test_sub_agents_a_search_a_compaction_a_resume_and_a_fork_add_up(live, claude):
    install(live, claude)
    delegate = [
        ["Agent", {"description": "d", "prompt": word, "subagent_type": "general-purpose"}]
        for word in ("@@b", "@@c")
    ]
    streaming = [answer(claude.shell("true"), claude.shell(":"), pause=0.6, **DEAR)]
    usual = {"*": answer(**DEAR)}
    first = {"@@a": [delegate, [["WebSearch", {"query": "tea"}]]], "@@b": streaming}
    as_json = ["--output-format", "json"]
    runs = [
        claude.run("go @@a", usual | first | {"@@c": streaming}),
        claude.run("/compact", usual, resume=True),
        claude.run("again", usual, resume=True),
        claude.run("aside", usual, resume=True, options=["--fork-session", *as_json]),
    ]
    live.stop()
    assert [run.code for run in runs] == [0] * 4
    assert [len(live.rows(n)) for n in ("AfterSubAgentExecution", "AfterCompaction")] == [2, 1]
    calls = live.rows("AfterModelCall")
    assert sum(call["web_searches"] or 0 for call in calls) == 1
    assert tokens(calls) == tokens([each for run in runs for each in run.served])
    # A fork's own figure goes on from its parent's, so it is that of all four runs.
    assert cost() == pytest.approx(json.loads(runs[-1].output)["total_cost_usd"], abs=0.005)


def test_in_the_terminal_each_turn_ends_with_its_own_tokens(live, claude):
    add_stop_hook(live, claude)
    install(live, claude)
    live.set_waits(tokens=1.5)
    waiting = claude.shell("until [ -e ~/seen ]; do sleep 0.1; done; touch x")
    first = [answer(waiting, delay=1), answer(output_tokens=100), answer(output_tokens=1000)]
    search = [answer(["WebSearch", {"query": "tea"}]), answer(output_tokens=7)]
    with Terminal(claude, {"@@a": first + search}, "--allowedTools", "WebSearch") as terminal:
        terminal.type("go @@a")
        terminal.wait_for("Do you want to proceed?")
        wait_until(lambda: live.rows("PermissionRequested"))
        assert live.rows("PermissionResolved") == []
        terminal.answer("Do you want to proceed?", "Enter")
        [answered] = wait_until(lambda: live.rows("PermissionResolved"))
        assert (answered["decision"], live.rows("AfterToolExecution")) == ("allowed", [])
        write(live.home / "seen", "")
        [turn] = wait_until(lambda: live.rows("AfterConversationTurn"), timeout=60)
        assert (turn["iterations"], turn["output_tokens"]) == (3, 1120)
        terminal.type("and search")
        [turn] = wait_until(lambda: live.rows("AfterConversationTurn")[1:], timeout=60)
        assert (turn["iterations"], turn["output_tokens"]) == (2, 27)
        terminal.type("/clear")  # The search is only in the total, which it writes now.
        wait_until(lambda: live.rows("SessionEnd"), timeout=60)
        terminal.quit()
    live.stop()
    calls, served = live.rows("AfterModelCall"), terminal.run.served
    assert tokens(calls) == tokens(served)
    assert len(live.rows("PermissionResolved")) == 1
    for call, request, following in zip(calls[:3], served, served[1:], strict=False):
        made = datetime.fromisoformat(call["timestamp"]).timestamp()
        assert request["started"] - 0.002 <= made <= following["started"]
    assert calls[0]["duration_ms"] >= 500  # The host notes the request a little after it has gone.


@pytest.mark.parametrize("agent", ["codex", "gemini-cli"], indirect=True)
def test_a_turn_that_a_hook_prolongs_and_a_resume_add_up(live, agent):
    add_stop_hook(live, agent)
    install(live, agent)
    live.set_waits(tokens=1.5)
    script = {"@@a": [answer(output_tokens=100), [agent.shell("true")], answer(output_tokens=1000)]}
    runs = [agent.run("go @@a", script), agent.run("again", resume=True)]
    live.stop()
    turns = [(row["prompt"], row["output_tokens"]) for row in live.rows("AfterConversationTurn")]
    assert turns == [("go @@a", 1120), ("again", 20)]
    assert tokens(live.rows("AfterModelCall")) == tokens(runs[0].served + runs[1].served)


def test_the_turn_for_which_codex_asks_for_a_title_is_partial(live, installed_agents):
    codex = Agent("codex", live.home, live.project)
    install(live, codex)
    with Terminal(codex) as terminal:
        for number, prompt in enumerate(("begin here", "and again")):
            terminal.type(prompt)
            wait_until(lambda n=number: live.rows("AfterConversationTurn")[n:], timeout=60)
    live.stop()
    assert len(terminal.run.served) == len(live.rows("AfterModelCall")) + 1
    assert [turn["partial"] for turn in live.rows("AfterConversationTurn")] == [True, False]
    assert cost() is None
