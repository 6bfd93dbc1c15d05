"""The tree of spans, as a reader that is given events one at a time sees it."""

import gc

import pytest

from observers import events as e
from observers.spans import Span, Tree
from observers.spans.tree import MAX_FAILED, MAX_PARENTS
from tests.report.story import at

TURN = {"session_id": "s", "turn_id": "t"}
BASH = {"tool_name": "Bash", "call_id": "1", **TURN}


def grown(*events, **options):
    tree = Tree(**options)
    for event in events:
        tree.add(event)
    return tree


def waits(span):
    return [span.length_of(wait) for wait in span.waits]


def test_while_a_call_waits_for_permission_the_tree_says_so():
    tree = grown(
        e.SessionStart(session_id="s", host="mine", timestamp=at(0)),
        e.BeforeConversationTurn(prompt="push it", timestamp=at(1), **TURN),
        e.BeforeToolExecution(timestamp=at(2), **BASH),
        e.PermissionRequested(timestamp=at(3), **BASH),
    )
    turn, call = tree.open_spans()
    session = tree.sessions["s"]
    assert (session.host, session.turn, session.last, session.end) == ("mine", turn, at(3), None)
    assert (turn.start.prompt, turn.waiting) == ("push it", False)
    assert (call.parent, call.waiting, waits(call)) == (turn, True, [None])
    tree.add(e.PermissionResolved(decision="allowed", timestamp=at(24), **BASH))
    assert (call.waiting, waits(call), list(tree.ended())) == (False, [21_000], [])
    tree.add(e.AfterToolExecution(timestamp=at(30), **BASH))
    assert (list(tree.ended()), list(tree.open_spans())) == ([call], [turn])


@pytest.mark.parametrize(
    ("decision", "ran", "waited"),
    [("allowed", 12_000, 21_000), ("allowed", None, None), ("denied", None, 33_000)],
)
def test_an_answer_that_is_inferred_at_the_end_is_timed_by_the_work(decision, ran, waited):
    [call] = grown(
        e.BeforeToolExecution(timestamp=at(0), **BASH),
        e.PermissionRequested(timestamp=at(1), **BASH),
        e.PermissionResolved(decision=decision, inferred=True, timestamp=at(34), **BASH),
        e.AfterToolExecution(duration_ms=ran, timestamp=at(34), **BASH),
    ).ended()
    assert waits(call) == [waited]


def test_a_question_about_no_open_call_is_a_wait_of_the_turn():
    tree = grown(e.BeforeConversationTurn(**TURN))
    for call_id, asked, answered in (("a", 1, 3), ("b", 10, 15)):
        tree.add(e.PermissionRequested(call_id=call_id, timestamp=at(asked), **TURN))
        tree.add(e.PermissionResolved(call_id=call_id, timestamp=at(answered), **TURN))
    assert waits(tree.sessions["s"].turn) == [2000, 5000]


def test_a_start_that_its_turn_left_open_takes_no_later_end():
    tree = grown(
        e.BeforeConversationTurn(timestamp=at(0)),
        e.BeforeToolExecution(tool_name="Bash", timestamp=at(1)),
        e.AfterConversationTurn(timestamp=at(2)),
        e.BeforeToolExecution(tool_name="Bash", timestamp=at(60)),
        e.AfterToolExecution(tool_name="Bash", timestamp=at(61)),
    )
    tree.finish()
    calls = [(span.status, span.duration_ms) for span in tree.ended() if span.kind == "tool"]
    assert calls == [("ok", 1000), ("unfinished", None)]


def test_a_turn_that_never_ended_takes_no_later_end():
    kinds = (e.BeforeConversationTurn, e.BeforeConversationTurn, e.AfterConversationTurn)
    [turn] = grown(*(kind(timestamp=at(n * n)) for n, kind in enumerate(kinds))).ended()
    assert turn.duration_ms == 3000


def test_a_tool_error_that_comes_late_makes_no_second_call():
    tree = grown(e.AfterToolExecution(status="error", **BASH))
    assert list(tree.ended()) == []
    tree.release_failed()
    [call] = tree.ended()
    assert tree.add(e.ToolError(**BASH)) is call
    tree.finish()
    assert list(tree.ended()) == []


def test_an_agent_that_is_never_announced_leaves_its_calls_in_their_own_turns():
    tree = Tree()
    for turn_id in "ab":
        turn = tree.add(e.BeforeConversationTurn(turn_id=turn_id))
        call = tree.add(e.AfterToolExecution(tool_name="Bash", turn_id=turn_id, agent_id="main"))
        assert [span for span in call.lineage() if span.first] == [call, turn]


def test_with_a_limit_it_stays_small_whatever_never_ends():
    def alive():
        return sum(isinstance(thing, Span) for thing in gc.get_objects())

    tree, given, before, rounds = Tree(limit=10), 0, alive(), MAX_PARENTS * 3 // 2
    for number in map(str, range(rounds)):
        ids = {"session_id": number, "turn_id": number}
        tree.add(e.BeforeConversationTurn(**ids))
        tree.add(e.ToolError(tool_name="Read", **ids))
        tree.add(e.AfterToolExecution(tool_name="Bash", status="error", **ids))
        given += len(list(tree.ended()))
    assert (len(tree.sessions), len(list(tree.open_spans()))) == (10, 10)
    assert alive() - before <= MAX_PARENTS + MAX_FAILED + 20
    tree.finish()
    assert given + len(list(tree.ended())) == 3 * rounds
