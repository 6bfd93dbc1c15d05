"""One fact is counted once, whether it came live, by import or both."""

import json
from datetime import datetime, timedelta

import pytest

from observers.paths import Folders
from tests.history.helpers import events, imported, kinds, record, report, session, usage, usage_of
from tests.history.transcripts import Claude, Codex, Gemini
from tests.support import cli, write


def as_live(made):
    """Save a session, and return its events as hooks give them: a little later, with other ids."""
    made.save()
    imported()
    rows = events()
    for file in Folders.find().state.glob("journal.db*"):
        file.unlink()
    for number, row in enumerate(rows):
        moment = datetime.fromisoformat(row["timestamp"]) + timedelta(milliseconds=300)
        row |= {"event_id": f"live-{number}", "timestamp": moment.isoformat(), "inferred": False}
        for name in ("call_id", "turn_id") if made.host == "gemini-cli" else ():
            row[name] = row.get(name) and f"ours-{row[name]}"
    return rows


@pytest.mark.parametrize("agent", [Claude, Codex, Gemini])
@pytest.mark.parametrize("order", ["live import again", "import live again", "import live"])
def test_live_and_imported_events_are_one_in_any_order(home, project, agent, order):
    made = session(agent, home, project).ask("Again").run("ls", "a.py").answer("Same.")
    live = as_live(made)
    steps = {
        "live": lambda: record(live),
        "import": imported,
        "again": lambda: imported("--again"),
    }
    for step in order.split():
        steps[step]()
    assert usage() == usage_of(made)
    assert {row["event_id"] for row in events() if row["session_id"]} == {
        row["event_id"] for row in live
    }


@pytest.mark.parametrize("agent", [Claude, Gemini])
@pytest.mark.parametrize("seen", ["the start", "the end", "all but the middle"])
def test_an_import_fills_in_what_hooks_missed(home, project, agent, seen):
    made = session(agent, home, project)
    for prompt in ("Two", "Three"):
        made.ask(prompt).run("ls", "a.py").answer("Same.")
    live = as_live(made)
    _, second, third = (n for n, row in enumerate(live) if row["event"] == "BeforeConversationTurn")
    record(live[:second] if seen != "the end" else [])
    record(live[third:] if seen != "the start" else [])
    for arguments in ((), ("--again",)):
        imported(*arguments)
        assert usage() == usage_of(made)
        assert kinds() == {name: [r["event"] for r in live].count(name) for name in kinds()}


def test_a_session_of_which_hooks_counted_no_tokens_is_not_doubled(home, project):
    made = session(Claude, home, project)
    live = as_live(made)
    record([row for row in live if "input_tokens" not in row])
    imported()
    assert usage() == usage_of(made)
    assert kinds() == {name: [r["event"] for r in live].count(name) for name in kinds()}


def test_each_run_of_a_sub_agent_pairs_with_its_own(home, project):
    made = session(Claude, home, project).ask("Again").answer("Same.").save()
    helper = Claude(home, project, made.now - timedelta(seconds=40), seed=1)
    helper.ask("Help").answer("First.").ask("More").answer("Second.")
    helper.rows[3] |= {"isMeta": True, "origin": {"kind": "coordinator"}}
    file = made.path.with_suffix("") / "subagents/agent-x.jsonl"
    write(file, "".join(json.dumps(row) + "\n" for row in helper.rows))
    live = as_live(made)
    record([row for row in live if row.get("response") != "Second."])
    imported()
    ends = events("AfterSubAgentExecution")
    assert sorted(row["response"] for row in ends) == ["First.", "Second."]


def test_one_export_may_hold_a_session_both_as_imported_and_as_live(home, project, tmp_path):
    made = session(Claude, home, project)
    live = as_live(made)
    imported()
    both = "".join(f"{json.dumps(row)}\n" for row in [*live, *events()])
    for file in Folders.find().state.glob("journal.db*"):
        file.unlink()
    imported(write(tmp_path / "both.jsonl", both))
    assert usage() == usage_of(made)
    assert {row["event_id"] for row in events()} == {row["event_id"] for row in live}


def test_the_transcript_corrects_a_count_that_was_taken_too_early(home, project):
    made = session(Claude, home, project)
    live = as_live(made)
    cost = sum(row["cost_usd"] for row in live if row["event"] == "AfterModelCall")
    early = {"output_tokens": 1, "cache_write_1h_tokens": None, "cost_usd": None}
    record([row | early if row["event"] == "AfterModelCall" else row for row in live])
    assert imported()["events"] == 0
    assert usage() == usage_of(made)
    assert report()["totals"]["cost_usd"] == pytest.approx(cost)
    assert sum(row["cost_usd"] for row in events("AfterModelCall")) == pytest.approx(cost)


@pytest.mark.parametrize("purged", [False, True])
def test_a_fork_does_not_repeat_a_live_session_whose_file_is_gone(home, project, purged):
    parent = session(Claude, home, project)
    record(as_live(parent))
    parent.path.unlink()
    if purged:
        cli("purge", "--session", parent.id)
    fork = parent.fork(seed=1).ask("Another way").answer("Yes.").save()
    imported()
    assert usage() == (usage_of(fork) if purged else usage_of(parent, fork))
    assert kinds()["AfterToolExecution"] == (0 if purged else 2)
