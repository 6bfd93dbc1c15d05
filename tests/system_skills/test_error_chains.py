import json
import os
import time

import pytest

from observers import Runtime
from observers import events as e
from observers.paths import Folders
from observers.worker.store import FILE, Store
from tests.report.story import at, call, journal
from tests.support import FIXTURES, cli, json_lines, records


def chains():
    return records("error-chains", "chain")


def state_folder():
    [folder] = Folders.find().state.glob("*/error-chains-*")
    return folder


def saved_chains():
    return list(Store(state_folder, "error-chains").items())


def test_a_chain_links_the_first_error_to_each_attempt_and_to_the_success(project):
    first = call("Bash", 0, error="2 failed", command="pytest")
    second = call("Bash", 10, error="1 failed", command="pytest", description="again")
    success = call("Bash", 20, command="pytest")
    journal(project, [*first, *call("Edit", 5, file_path="a.py"), *second, *success])
    assert chains() == [
        {
            "chain_id": first[2].event_id,
            "outcome": "resolved",
            "tool": "Bash",
            "target": "pytest",
            "error": "2 failed",
            "errors": 2,
            "attempts": 2,
            "attempt_ids": [second[1].event_id, success[1].event_id],
            "resolved_by": success[1].event_id,
            "time_to_resolve_ms": 20_000,
            "session_id": "s1",
        }
    ]


@pytest.mark.parametrize(
    ("order", "named_by"), [((1, 2), 2), ((2, 1), 2), ((1,), 1), ((2,), 2)], ids=str
)
def test_a_failure_counts_once_whichever_of_its_events_come(project, order, named_by):
    failure = call("Read", error="no such file", file_path="a")
    journal(project, [*(failure[n] for n in order), *call("Read", 5, file_path="a")])
    [chain] = chains()
    assert (chain["chain_id"], chain["errors"]) == (failure[named_by].event_id, 1)


def test_a_tool_error_without_arguments_joins_its_call(project):
    _, after, _ = call("Read", error="no", file_path="a")
    bare = e.ToolError(tool_name="Read", call_id=after.call_id, session_id="s1")
    journal(project, [after, bare, *call("Read", 5, file_path="a")])
    assert [(c["chain_id"], c["outcome"]) for c in chains()] == [(bare.event_id, "resolved")]


@pytest.mark.parametrize(
    "other",
    [
        call("Read", 5, file_path="b"),
        call("Edit", 5, file_path="a"),
        call("Read", 5, file_path="a", session="s2"),
        call("Read", 5, file_path="a", status="denied"),
    ],
    ids=["target", "tool", "session", "denied"],
)
def test_only_the_same_tool_succeeding_on_the_same_target_resolves(project, other):
    journal(project, [*call("Read", error="no", file_path="a"), *other])
    assert [(c["outcome"], c["time_to_resolve_ms"]) for c in chains()] == [("unresolved", None)]


def test_the_target_of_a_patch_is_its_file(project):
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-{}\n*** End Patch"
    failure = call("apply_patch", error="no match", command=patch.format("x"))
    journal(project, [*failure, *call("apply_patch", 5, command=patch.format("y"))])
    assert [(c["target"], c["outcome"]) for c in chains()] == [("a.py", "resolved")]


def test_a_session_end_closes_its_own_chains_only(project):
    failures = [call("Bash", error="no", command="make", session=s) for s in ("s1", "s2")]
    end = e.SessionEnd(session_id="s1", timestamp=at(3))
    retries = [call("Bash", 5, command="make", session=s) for s in ("s1", "s2")]
    journal(project, [*failures[0], *failures[1], end, *retries[0], *retries[1]])
    outcomes = [(c["session_id"], c["outcome"]) for c in chains()]
    assert outcomes == [("s1", "unresolved"), ("s2", "resolved")]


def test_an_agent_error_is_resolved_by_a_turn_that_ends_well(project):
    error = e.AgentError(error="overloaded", turn_id="1", timestamp=at(0))
    failed = e.AfterConversationTurn(status="error", turn_id="1", timestamp=at(0))
    journal(project, [error, failed, e.AfterConversationTurn(turn_id="2", timestamp=at(4))])
    [chain] = chains()
    assert (chain["chain_id"], chain["tool"], chain["errors"]) == (error.event_id, None, 1)
    assert (chain["outcome"], chain["time_to_resolve_ms"]) == ("resolved", 4000)


def test_unloading_another_skill_leaves_chains_open(project):
    with Runtime.load(project) as runtime:
        for event in call("Bash", error="no", command="make"):
            runtime.emit(event)
        runtime.unload_skill("usage")
        runtime.emit(call("Bash", 5, command="make")[1])
    assert [chain["outcome"] for chain in chains()] == ["resolved"]


def test_a_chain_goes_on_from_one_emit_to_the_next(project):
    make = ["tool_name=Bash", "arguments.command=make", "session_id=s1"]
    cli("emit", "ToolError", *make, "event_id=first", "call_id=1", "error=no rule")
    cli("emit", "AfterToolExecution", *make, "status=error", "call_id=1")
    cli("emit", "ToolError", *make, "event_id=second", "call_id=2")
    [saved] = saved_chains()
    assert "no rule" not in json.dumps(saved)
    assert "make" not in json.dumps(saved)
    cli("emit", "AfterToolExecution", *make, "event_id=fix")
    cli("emit", "AfterToolExecution", *make)
    *before, last = chains()
    assert {(c["chain_id"], c["outcome"]) for c in before} == {("first", "unresolved")}
    assert (last["chain_id"], last["outcome"], last["target"]) == ("first", "resolved", "make")
    assert (last["errors"], last["attempt_ids"]) == (2, ["second", "fix"])
    assert saved_chains() == []


def test_no_later_process_resolves_a_chain_whose_session_ended(project):
    journal(project, call("Bash", error="no", command="make"))
    journal(project, [e.SessionEnd(session_id="s1")])
    journal(project, call("Bash", 5, command="make"))
    assert ([chain["outcome"] for chain in chains()], saved_chains()) == (["unresolved"], [])


def test_a_chain_is_kept_for_a_day(project):
    journal(project, call("Bash", error="no", command="make"))
    [(name, saved)] = saved_chains()
    seconds_left = Store(state_folder, "error-chains").seconds_left(name)
    assert 23 * 3600 < seconds_left <= 24 * 3600
    yesterday = Store(state_folder, "error-chains", lambda: time.time() - 25 * 3600)
    yesterday.set(name, saved, keep=seconds_left)
    journal(project, call("Bash", 5, command="make"))
    assert ([chain["outcome"] for chain in chains()], saved_chains()) == (["unresolved"], [])


@pytest.mark.parametrize(("hours", "resolved"), [(23, 1), (25, 0)])
def test_a_chain_in_a_file_of_the_older_format_carries_over_once(project, hours, resolved):
    journal(project, call("Bash", error="no", command="make"))
    [(name, _)] = saved_chains()
    Store(state_folder, "error-chains").clear()
    times = dict.fromkeys(("started", "latest"), at(0).timestamp())
    counts = {"errors": 1, "attempts": 0, "attempt_ids": []}
    file = state_folder() / f"{name}.json"
    file.write_text(json.dumps([{"chain_id": "old", "error": None, **times, **counts}, []]))
    os.utime(file, (0, time.time() - hours * 3600))
    journal(project, call("Read", 3, file_path="a"))
    assert not file.exists()
    for seconds in (5, 10):
        journal(project, call("Bash", seconds, command="make"))
    assert [c["chain_id"] for c in chains() if c["outcome"] == "resolved"] == ["old"] * resolved
    assert saved_chains() == []


def test_events_of_no_chain_write_no_file(project):
    journal(project, [*call("Bash", command="make"), e.SessionEnd(session_id="s1")])
    assert list(state_folder().iterdir()) == []


def test_the_latest_chains_are_saved_when_the_store_cannot_hold_all(project):
    about = {"tool_name": "Read", "session_id": "s1"}
    failures = [
        e.ToolError(**about, arguments={"path": n}, event_id=f"{n:>4000}", timestamp=at(int(n)))
        for n in map(str, range(300))
    ]
    journal(project, failures)
    saved = sorted(int(fields["chain_id"]) for _, (fields, _) in saved_chains())
    assert 200 < len(saved) < 300
    assert saved == list(range(300 - len(saved), 300))


def test_a_damaged_store_loses_no_record_and_says_how_to_clear_it(project):
    journal(project, call("Bash", error="no", command="make"))
    (state_folder() / FILE).write_text("{")
    journal(project, call("Bash", 5, error="no", command="ls"))
    assert [chain["target"] for chain in chains()] == ["make", "ls"]
    [failure] = records("error-chains", "failure")
    assert "observers state error-chains --clear" in failure["error"]
    cli("state", "error-chains", "--clear")
    assert saved_chains() == []


def test_a_success_that_is_played_again_does_not_resolve_a_later_error(project):
    story = [*call("Bash", command="make"), *call("Bash", 5, error="no", command="make")]
    journal(project, story)
    journal(project, story)
    assert {(c["outcome"], c["errors"]) for c in chains()} == {("unresolved", 1)}


def test_a_chain_that_ends_at_unload_is_purged_with_its_session(project):
    journal(project, call("Bash", error="no", command="make"))
    assert "chain" in [row.get("record") for row in json_lines("log", "--session", "s1")]
    cli("purge", "--session", "s1", "--yes")
    assert chains() == []


def test_past_the_bound_the_oldest_chain_ends_and_none_is_lost(project):
    failures = [call("Read", n, error="no", file_path=str(n))[2] for n in range(2001)]
    retries = [call("Read", 3000, file_path=name)[1] for name in ("0", "1")]
    journal(project, failures + retries)
    outcomes = {chain["target"]: chain["outcome"] for chain in chains()}
    assert (len(outcomes), outcomes["0"], outcomes["1"]) == (2001, "unresolved", "resolved")


def test_a_real_recording_gives_a_chain_for_each_failure(project):
    recording = FIXTURES / "hosts/claude-code/tools.jsonl"
    rows = json_lines("replay", "--host", "claude-code", recording)
    errors = [row["event_id"] for row in rows if row.get("event") == "ToolError"]
    assert len(errors) == 2
    assert [row["data"]["chain_id"] for row in rows if row.get("record") == "chain"] == errors
