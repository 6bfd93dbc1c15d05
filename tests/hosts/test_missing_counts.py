"""A transcript's tokens are all counted, or the figure is marked as partial."""

import json

import pytest

from observers.hosts import HOSTS
from observers.hosts.engine import facts, past, transcript
from tests.hosts.test_counting import RECORD, answer, codex_event, own_total, token_count
from tests.hosts.test_formats import (
    LATER,
    NOON,
    at,
    counted,
    history,
    item,
    message,
    meta,
    reply,
    result,
    save,
    turn,
    user,
    uses,
)
from tests.hosts.test_imported_turns import DONE, said, says
from tests.hosts.test_translation import pick
from tests.support import write

ASKED = user("Count.", promptId="p")


@pytest.fixture
def main(home):
    return home / "transcripts/s.jsonl"


def outputs(events):
    return pick(events, "AfterModelCall", "output_tokens")


def test_an_answer_has_its_last_count_though_a_prompt_lies_between_its_rows(main):
    first = says("a", stop=None, output_tokens=1)
    save(main, ASKED, first, user("Only jars.", uuid="m"), says("a", stop=None), says("b"))
    ends = pick(history("claude-code", main), "AfterConversationTurn", "prompt", "output_tokens")
    assert ends == [("Count.\n\nOnly jars.", 1000)]


def test_an_answer_has_its_last_count_though_that_comes_in_a_later_turn(main):
    first = says("a", stop=None, output_tokens=1)
    save(main, ASKED, first, user("Again.", uuid="m"), says("b", output_tokens=7), answer("a"))
    assert pick(history("claude-code", main), "AfterConversationTurn", "output_tokens") == [500, 7]


def progress(row):
    return {
        "type": "progress",
        "data": {"type": "agent_progress", "agentId": "x", "message": row},
    }


class TestProgressRows:
    placeholder = progress(answer("s", stop=None, output_tokens=3))

    def test_they_give_a_sub_agents_requests_and_calls_when_its_file_is_gone(self, main):
        work = [user("Help.", uuid="u"), *[uses("s", "c", "Bash")] * 2, result("c", "Three.")]
        other = {"type": "progress", "data": {"type": "bash_progress", "message": "Running"}}
        save(main, ASKED, answer("a"), *map(progress, work), other, answer("b"))
        found = counted("claude-code", main, "call_id", "agent_id", "partial")
        assert found == [("a", None, False), ("s", "x", False), ("b", None, False)]
        events = history("claude-code", main)
        assert pick(events, "AfterToolExecution", "agent_id", "status") == [("x", "ok")]
        assert pick(events, "AfterSubAgentExecution", "prompt") == ["Help."]

    @pytest.mark.parametrize("start", [1.5, 2.5])
    def test_the_sub_agents_file_has_the_final_count_whichever_comes_first(self, main, start):
        save(main, ASKED, self.placeholder, progress(answer("only here")))
        save(main.with_suffix("") / "subagents/agent-x.jsonl", answer("s"), start=start)
        found = counted("claude-code", main, "call_id", "output_tokens", "partial")
        assert found == [("s", 500, False), ("only here", 500, False)]

    def test_a_count_that_is_only_a_placeholder_is_partial(self, main):
        save(main, ASKED, self.placeholder)
        assert counted("claude-code", main, "output_tokens", "partial") == [(3, True)]

    def test_the_hosts_total_does_not_add_them_again(self, main):
        save(main, ASKED, answer("a"), progress(answer("s")), own_total(2, 0.027))
        assert counted("claude-code", main, "call_id") == ["a", "s"]


def record(name):
    return RECORD | {"payload": RECORD["payload"] | {"response_id": name}}


#: For each host, the rows that open a turn, and a function that gives a request's row.
FORMATS = {
    "claude-code": ([ASKED], says),
    "codex": ([meta(), *turn()], record),
    "gemini-cli": ([{"sessionId": "s", "startTime": at(0)}, message("p", "user", "Count.")], reply),
}
#: What may become of the rows of the requests "a" and "b", and the requests that are left.
DAMAGE = {
    "glued": (lambda a, b: a + b, "ab"),
    "zeros before": (lambda a, b: a + "\n" + "\0" * 5000 + b, "ab"),
    "zeros between and after": (lambda a, b: f"{a}\0\0{b}\0\0\n\0\0", "ab"),
    "cut in a text": (lambda a, b: a[:20] + b, "b"),
    "cut before its last brace": (lambda a, b: a[:-1] + b, "b"),
    "cut before a value": (lambda a, b: a[: a.index(":") + 1] + b, "b"),
    "cut and padded": (lambda a, b: a[:-9] + "\0" * 99 + b, "b"),
    "whole and then cut": (lambda a, b: a + b[:-9], "a"),
    "no JSON": (lambda a, b: f"{a}\n<<<<<<<", "a"),
    "nested without end": (lambda a, b: a + '{"a":' * 50_000, "a"),
}


def read_damaged(host, main, text, now=LATER):
    save(main, *FORMATS[host][0])
    write(main, main.read_text() + text)
    [found] = past.read(HOSTS[host], [str(main)], now)
    return found


def line(host, name, **fields):
    return json.dumps({"timestamp": at(9), **FORMATS[host][1](name), **fields})


@pytest.mark.parametrize("host", FORMATS)
class TestDamage:
    @pytest.mark.parametrize("kind", DAMAGE)
    def test_it_costs_no_row_that_can_be_read_and_a_loss_is_marked(self, main, host, kind):
        damage, left = DAMAGE[kind]
        text = damage(line(host, "a"), line(host, "b")) + "\n" + line(host, "c") + "\n"
        found = read_damaged(host, main, text)
        assert pick(found.events, "AfterModelCall", "call_id") == [*left, "c"]
        assert pick(found.events, "AfterConversationTurn", "partial") == [left != "ab"]
        assert bool(found.problem) == (left != "ab")

    def test_a_field_of_an_unexpected_type_costs_only_itself(self, main, host):
        odd = line(host, "a", cwd=7, ordinal=[], toolCalls=[3], timestamp="noon")
        found = read_damaged(host, main, odd + "\n")
        assert pick(found.events, "AfterModelCall", "call_id") == ["a"]
        assert pick(found.events, "AfterConversationTurn", "partial") == [False]
        assert found.problem.startswith("a row is damaged")

    def test_a_count_of_an_unexpected_type_leaves_the_others_and_is_marked(self, main, host):
        odd = line(host, "a").replace(": 500", ": {}").replace('"output": 20', '"output": {}')
        found = read_damaged(host, main, odd + "\n").events
        [(given, partial)] = pick(found, "AfterConversationTurn", "input_tokens", "partial")
        assert (given in (2000, 1003), partial) == (True, True)

    def test_a_last_row_that_stays_cut_is_marked(self, main, host):
        found = read_damaged(host, main, line(host, "a") + line(host, "b")[:-9])
        assert pick(found.events, "AfterConversationTurn", "iterations", "partial") == [(1, True)]

    def test_a_row_that_is_still_being_written_waits_wherever_it_stops(self, main, host):
        text, reader = line(host, "a") + line(host, "b") + "\n", HOSTS[host].reader
        opening = save(main, *FORMATS[host][0]).read_text()
        cursors, read = {"": facts.Cursor(str(main))}, []
        for size in range(len(text) + 1):
            write(main, opening + text[:size])
            read += [fact for _, _, fact in transcript.read(reader, cursors)]
        assert [fact.call_id for fact in read if isinstance(fact, facts.Usage)] == ["a", "b"]
        assert facts.Uncounted() not in read


def test_only_the_turn_with_the_damage_is_partial(main):
    again = json.dumps(user("Again.", promptId="q", timestamp=at(20)))
    text = f"{line('claude-code', 'a')}\n{{\n{again}\n{line('claude-code', 'b')}\n"
    found = read_damaged("claude-code", main, text).events
    assert pick(found, "AfterConversationTurn", "partial") == [True, False]


def test_a_row_that_is_being_written_marks_nothing(main):
    found = read_damaged("claude-code", main, line("claude-code", "a") + '\n{"ty', now=NOON)
    assert pick(found.events, "AfterConversationTurn", "partial") == [False]


def test_a_first_row_with_no_readable_time_still_names_the_session(main):
    save(main, ASKED | {"timestamp": "noon"}, says("a"))
    [found] = past.read(HOSTS["claude-code"], [str(main)], LATER)
    assert pick(found.events, "AfterConversationTurn", "session_id", "prompt") == [("s", "Count.")]


def test_a_damaged_total_does_not_make_the_next_count_everything_again(main):
    damaged = own_total(1, 0.01) | {"modelUsage": 7}
    save(main, ASKED, answer("a"), damaged, answer("b"), own_total(2, 0.027))
    [found] = past.read(HOSTS["claude-code"], [str(main)], LATER)
    assert outputs(found.events) == [500, 500]


def without_usage(row):
    return row | {"message": row["message"] | {"usage": None}}


@pytest.mark.parametrize(
    ("host", "rows"),
    [
        ("claude-code", [without_usage(uses("a", "c", "Bash")), result("c", "Three.")]),
        ("claude-code", [says("a"), without_usage(says("b"))]),
        ("claude-code", [says("a", input_tokens=0, output_tokens=0)]),
        ("codex", [item("function_call", call_id="c", name="shell")]),
        ("codex", DONE),
        ("gemini-cli", [reply("a") | {"tokens": None}]),
    ],
)
def test_a_turn_with_calls_or_answers_and_no_usage_is_partial(main, host, rows):
    found = history(host, save(main, *FORMATS[host][0], *rows))
    assert pick(found, "AfterConversationTurn", "partial") == [True]


def test_a_turn_that_was_never_answered_or_whose_reviewer_answered_is_whole(main):
    reviewed = codex_event("item_completed", item={"type": "ExitedReviewMode", "id": "r"})
    rows = [meta(), *turn(), codex_event("turn_aborted"), *turn("q"), reviewed, *DONE]
    found = history("codex", save(main, *rows))
    assert pick(found, "AfterConversationTurn", "partial") == [False, False]


@pytest.mark.parametrize(("rows", "output"), [([RECORD, {"payload": 7}], 500), (DONE, None)])
def test_a_sub_agents_own_file_has_no_turn_to_mark_and_marks_a_request(main, rows, output):
    save(main, meta("x", session_id="s"), *turn(), *rows)
    [found] = past.read(HOSTS["codex"], [str(main)], LATER)
    assert pick(found.events, "AfterModelCall", "output_tokens", "partial") == [(output, True)]


@pytest.mark.parametrize("pace", [0.01, 2])
def test_rows_that_name_their_thread_are_believed_however_fast_a_fork_was_written(main, pace):
    def request(thread, turn_id, so_far):
        named = {"thread_id": thread, "turn_id": turn_id, "response_id": f"r-{turn_id}"}
        usage = RECORD | {"payload": RECORD["payload"] | named}
        return [*turn(turn_id, turn_id), said("assistant", "One."), usage, token_count(so_far)]

    settings = codex_event("thread_settings_applied", thread_id="s")
    rows = [meta(forked_from_id="parent"), settings, *request("parent", "old", 1)]
    rows += [*request("parent", "older", 2), *request("s", "own", 3)]
    save(main, *(row | {"timestamp": at(1 + n * pace)} for n, row in enumerate(rows)))
    assert counted("codex", main, "call_id") == ["r-own"]
    assert pick(history("codex", main), "BeforeConversationTurn", "prompt") == ["own"]
