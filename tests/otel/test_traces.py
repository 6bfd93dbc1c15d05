"""Events to spans, as a collector decodes them."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from observers import events as e
from observers import hosts
from observers.otel import wire
from observers.otel.conventions import MAX_CONTENT_BYTES
from observers.otel.traces import MAX_MOMENTS, MAX_OPEN, Traces
from observers.testing import sample
from observers.testing.samples import STORY
from tests.otel.receiver import attributes, decode, milliseconds, tree
from tests.support import FIXTURES

START = datetime(2026, 3, 1, tzinfo=UTC)
TURN = {"session_id": "s", "turn_id": "t"}


def at(seconds, **fields):
    return {"timestamp": START + timedelta(seconds=seconds), **fields}


def spans_of(*events, content=False):
    made = []
    traces = Traces(made.append, content=content)
    for event in events:
        traces.feed(event)
    traces.finish()
    return decode(wire.encode(made, content=content))


def test_a_turn_is_a_trace_with_its_calls_and_sub_agents_below_it():
    child = {**TURN, "agent_id": "a"}
    grandchild = {**TURN, "agent_id": "b", "parent_agent_id": "a"}
    spans = spans_of(
        e.BeforeConversationTurn(host="loop", **at(0, **TURN)),
        e.AfterModelCall(model="m", **at(1, **TURN)),
        e.BeforeSubAgentExecution(name="reviewer", **at(2, **child)),
        e.AfterToolExecution(tool_name="Read", **at(3, **child)),
        e.BeforeSubAgentExecution(name="linter", **at(4, **grandchild)),
        e.AfterSubAgentExecution(name="linter", **at(5, **grandchild)),
        e.AfterSubAgentExecution(name="reviewer", **at(6, **child)),
        e.AfterCompaction(**at(7, **TURN)),
        e.AfterConversationTurn(host="loop", **at(8, **TURN)),
    )
    reviewer = ("invoke_agent reviewer", [("execute_tool Read", []), ("invoke_agent linter", [])])
    assert tree(spans) == [("invoke_agent loop", [("chat m", []), reviewer, ("compact", [])])]
    assert len({span.trace_id for span in spans}) == 1
    assert spans[-1].start_time_unix_nano == START.timestamp() * 10**9
    assert milliseconds(spans[-1]) == 8000


def spawn(calls, agents):
    """Return the tree of a turn in which all the calls are open while the sub-agents run."""
    tools = [{"call_id": str(n), **call, **TURN} for n, call in enumerate(calls)]
    runs = [{"agent_id": str(n), **agent, **TURN} for n, agent in enumerate(agents)]
    spans = spans_of(
        e.BeforeConversationTurn(**at(0, **TURN)),
        *(e.BeforeToolExecution(**at(1, **tool)) for tool in tools),
        *(e.BeforeSubAgentExecution(**at(2, **run)) for run in runs),
        *(e.AfterSubAgentExecution(**at(3, **run)) for run in runs),
        *(e.AfterToolExecution(duration_ms=1500, **at(4, **tool)) for tool in tools),
        e.AfterConversationTurn(**at(5, **TURN)),
    )
    starts = {span.span_id: span.start_time_unix_nano for span in spans}
    assert all(starts[s.parent_span_id] <= starts[s.span_id] for s in spans if s.parent_span_id)
    return tree(spans)[0][1]


def test_a_sub_agent_lies_below_the_tool_call_that_started_it():
    calls = [{"tool_name": "Bash", "tool_kind": "shell"}, {"tool_name": "ask"}]
    assert spawn(calls, [{"name": "x"}]) == [
        ("execute_tool Bash", []),
        ("execute_tool ask", [("invoke_agent x", [])]),
    ]


@pytest.mark.parametrize("field", ["prompt", "name"])
def test_parallel_sub_agents_are_told_apart_by_prompt_or_name(field):
    calls = [{"tool_name": f"ask-{word}", "arguments": {"task": word}} for word in "ab"]
    agents = [{"name": f"for-{word}"} | {field: word} for word in "ba"]
    assert spawn(calls, agents) == [
        ("execute_tool ask-a", [(f"invoke_agent {agents[1]['name']}", [])]),
        ("execute_tool ask-b", [(f"invoke_agent {agents[0]['name']}", [])]),
    ]


def test_a_sub_agent_that_two_calls_fit_stays_below_the_turn():
    found = spawn([{"tool_name": "ask"}] * 2, [{"name": "x"}])
    assert found == [("invoke_agent x", []), *[("execute_tool ask", [])] * 2]


def test_a_sub_agent_with_a_turn_of_its_own_is_not_below_the_call_that_waits_for_it():
    wait = {"tool_name": "wait_agent", "tool_kind": "agent", **TURN}
    own = {"name": "x", "agent_id": "a", "session_id": "s", "turn_id": "its own"}
    spans = spans_of(
        e.BeforeConversationTurn(**at(0, **TURN)),
        e.BeforeToolExecution(**at(1, **wait)),
        e.BeforeSubAgentExecution(**at(2, **own)),
        e.AfterSubAgentExecution(**at(3, **own)),
        e.AfterToolExecution(**at(4, **wait)),
    )
    assert tree(spans)[0][1] == [("invoke_agent x", []), ("execute_tool wait_agent", [])]


def test_the_model_that_answers_does_not_replace_the_one_that_was_asked():
    [span] = spans_of(
        e.BeforeModelCall(model="gpt-4o", call_id="1"),
        e.AfterModelCall(model="gpt-4o-2024-08-06", call_id="1"),
    )
    models = [attributes(span)[f"gen_ai.{way}.model"] for way in ("request", "response")]
    assert (span.name, models) == ("chat gpt-4o", ["gpt-4o", "gpt-4o-2024-08-06"])


@pytest.mark.parametrize(("counted", "expected"), [(7, [7, None]), (None, [None, 9])])
def test_a_turn_has_tokens_only_if_its_model_calls_have_none(counted, expected):
    spans = spans_of(
        e.BeforeConversationTurn(**TURN),
        e.AfterModelCall(model="m", agent_id="a", input_tokens=counted, **TURN),
        e.AfterConversationTurn(input_tokens=9, **TURN),
    )
    assert [attributes(span).get("gen_ai.usage.input_tokens") for span in spans] == expected


def test_a_turn_that_began_in_another_process_does_not_repeat_its_tokens():
    [span] = spans_of(e.AfterConversationTurn(input_tokens=9, **TURN))
    assert {k: v for k, v in attributes(span).items() if "usage" in k} == {
        "observers.usage.input_tokens": 9
    }


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("amazon_bedrock", "aws.bedrock"),
        ("azure", "azure.ai.openai"),
        ("google-vertex", "gcp.vertex_ai"),
        ("xai", "x_ai"),
        ("My-Proxy", "My-Proxy"),
    ],
)
def test_a_provider_has_its_conventional_name(given, sent):
    [span] = spans_of(e.AfterModelCall(model="m", provider=given))
    assert attributes(span)["gen_ai.provider.name"] == sent


def test_a_skill_is_named_on_the_call_that_loads_it_and_on_its_event():
    load = {"tool_name": "Skill", "tool_kind": "skill", "arguments": {"skill": "pdf"}}
    call, turn = spans_of(
        e.BeforeConversationTurn(**TURN),
        e.AfterToolExecution(**load, **TURN),
        e.SkillInvoked(name="pdf", **TURN),
    )
    assert [attributes(one)["gen_ai.skill.name"] for one in (call, *turn.events)] == ["pdf"] * 2


def test_a_model_call_has_the_conventional_attributes():
    [span] = spans_of(sample(e.AfterModelCall))
    assert (span.name, span.kind) == ("chat claude-sonnet-4-5", Span.SPAN_KIND_CLIENT)
    assert attributes(span) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "sample-session",
        "session.id": "sample-session",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-sonnet-4-5",
        "gen_ai.usage.input_tokens": 12_480,
        "gen_ai.usage.output_tokens": 96,
        "gen_ai.usage.cache_read.input_tokens": 11_200,
        "gen_ai.usage.cache_write.input_tokens": 840,
        "gen_ai.usage.cache_creation.input_tokens": 840,
        "observers.context_window": 200_000,
        "observers.host": "sample",
        "observers.turn.id": "sample-turn",
        "observers.status": "ok",
    }


@pytest.mark.parametrize(
    ("begun", "duration", "expected"),
    [(True, None, 10_000), (True, 250, 250), (False, 250, 250), (False, None, 0), (False, -5, 0)],
)
def test_a_call_lasts_as_long_as_the_host_says_or_else_from_its_start(begun, duration, expected):
    before = [e.BeforeToolExecution(tool_name="Bash", **at(0))] * begun
    [span] = spans_of(
        *before, e.AfterToolExecution(tool_name="Bash", duration_ms=duration, **at(10))
    )
    assert milliseconds(span) == expected
    assert span.end_time_unix_nano == (START.timestamp() + 10) * 10**9


def test_parallel_calls_and_sessions_do_not_mix():
    spans = spans_of(
        e.BeforeToolExecution(tool_name="Bash", call_id="1", **at(0, **TURN)),
        e.BeforeToolExecution(tool_name="Bash", call_id="2", **at(1, **TURN)),
        e.BeforeToolExecution(tool_name="Bash", call_id="1", session_id="z", **at(2, turn_id="t")),
        e.AfterToolExecution(tool_name="Bash", call_id="2", **at(3, **TURN)),
        e.AfterToolExecution(tool_name="Bash", call_id="1", session_id="z", **at(5, turn_id="t")),
        e.AfterToolExecution(tool_name="Bash", call_id="1", **at(7, **TURN)),
    )
    assert [milliseconds(span) for span in spans] == [2000, 3000, 7000]
    assert spans[0].trace_id == spans[2].trace_id != spans[1].trace_id


def test_a_loop_that_gives_no_ids_still_gets_a_trace_for_each_turn():
    def turn():
        yield e.BeforeConversationTurn()
        yield e.BeforeToolExecution(tool_name="Bash")
        yield e.AfterToolExecution(tool_name="Bash")
        yield e.AfterConversationTurn()

    spans = spans_of(*turn(), *turn(), e.AfterToolExecution(tool_name="Late"))
    expected = ("invoke_agent", [("execute_tool Bash", [])])
    assert tree(spans) == [expected, expected, ("execute_tool Late", [])]
    assert len({span.trace_id for span in spans}) == 3


def test_a_turn_id_that_is_used_again_makes_a_new_trace():
    kinds = [e.BeforeConversationTurn, e.AfterConversationTurn] * 3
    assert len({span.trace_id for span in spans_of(*(kind(**TURN) for kind in kinds))}) == 3


def test_ids_are_the_same_without_the_before_events():
    story = [sample(kind) for kind in STORY]
    fewer = [x for x in story if not isinstance(x, e.BeforeModelCall | e.BeforeToolExecution)]

    def ids(spans):
        return [(s.name, s.trace_id, s.span_id, s.parent_span_id) for s in spans]

    assert ids(spans_of(*story)) == ids(spans_of(*fewer))


def test_a_failed_tool_takes_the_type_of_the_error_that_follows_it():
    call = {"tool_name": "Read", "call_id": "1", "error": "no such file"}
    [span] = spans_of(
        e.AfterToolExecution(status="error", **call), e.ToolError(error_type="OSError", **call)
    )
    assert (span.status.code, span.status.message) == (Status.STATUS_CODE_ERROR, "")
    assert attributes(span)["error.type"] == "OSError"


@pytest.mark.parametrize(
    ("status", "error_type"),
    [("ok", None), ("unknown", None), ("interrupted", None), ("error", "_OTHER"), ("denied",) * 2],
)
def test_only_errors_and_denials_are_failures(status, error_type):
    [span] = spans_of(e.AfterToolExecution(tool_name="Bash", status=status))
    assert attributes(span).get("error.type") == error_type
    assert attributes(span)["observers.status"] == status
    assert (span.status.code == Status.STATUS_CODE_ERROR) == bool(error_type)


def test_moments_go_on_the_span_that_they_happened_in():
    spans = {span.name: span for span in spans_of(*(sample(kind) for kind in STORY))}
    asked, answered = spans["execute_tool Bash"].events
    assert (asked.name, answered.name) == ("PermissionRequested", "PermissionResolved")
    assert attributes(answered) == {"observers.decision": "allowed", "observers.asks": "permission"}
    in_turn = [moment.name for moment in spans["invoke_agent sample"].events]
    assert in_turn == ["AfterFileEdit", "SkillInvoked", "AgentError", "ModelSwitch"]
    [crash] = spans_of(e.AppCrash(error_type="OSError"))
    assert (crash.name, attributes(crash)["error.type"]) == ("AppCrash", "OSError")


def test_a_failed_turn_takes_the_type_of_its_error():
    [span] = spans_of(
        e.BeforeConversationTurn(**TURN),
        e.AgentError(error_type="Overloaded", **TURN),
        e.AfterConversationTurn(status="error", **TURN),
    )
    assert attributes(span)["error.type"] == "Overloaded"


def test_no_content_goes_out_unless_asked_for():
    private = {
        **dict.fromkeys(("prompt", "response", "result", "error", "traceback"), "PRIVATE"),
        **dict.fromkeys(("reason", "path", "content", "command", "output", "diff"), "PRIVATE"),
        **{name: {"key": "PRIVATE"} for name in ("arguments", "metadata", "config")},
        **{name: ["PRIVATE"] for name in ("messages", "tool_calls", "tags", "paths")},
    }
    story = [
        sample(kind, **{k: v for k, v in private.items() if k in kind.__struct_fields__})
        for kind in STORY
    ]
    assert "PRIVATE" not in str(spans_of(*story))
    assert "PRIVATE" in str(spans_of(*story, content=True))


def test_the_fields_that_read_the_same_in_every_agent_go_out():
    call = {"tool_name": "Bash", "call_id": "c", **TURN}
    tool, model, turn = spans_of(
        e.BeforeConversationTurn(origin="agent", **TURN),
        e.BeforeToolExecution(command="make", paths=["/a"], secrets=["aws", "npm"], **call),
        e.AfterToolExecution(output="done", exit_code=0, secrets=["github"], **call),
        e.AfterFileEdit(path="/a", diff="+a", **TURN),
        e.AfterModelCall(model="m", context_window=200_000, plan_percent=12.5, **TURN),
        e.AfterConversationTurn(origin="agent", background_tasks=2, **TURN),
        content=True,
    )
    expected = {
        "process.command_line": "make",
        "process.exit.code": 0,
        "observers.tool.paths": '["/a"]',
        "observers.tool.output": "done",
        "observers.secrets": "aws,github,npm",
        "observers.diff": "+a",
        "observers.context_window": 200_000,
        "observers.plan_percent": 12.5,
        "observers.turn.origin": "agent",
        "observers.background_tasks": 2,
    }
    found = attributes(tool) | attributes(model) | attributes(turn) | attributes(turn.events[0])
    assert {key: found.get(key) for key in expected} == expected


def test_messages_go_out_as_roles_and_parts():
    call = {"id": "1", "name": "ls", "arguments": {}}
    messages = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "a.txt", "tool_call_id": "1"},
    ]
    [span] = spans_of(e.AfterModelCall(model="m", messages=messages, response="ok"), content=True)
    assert json.loads(attributes(span)["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "hi"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", **call}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "a.txt"}]},
    ]
    assert json.loads(attributes(span)["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "ok"}], "finish_reason": "stop"}
    ]


def test_long_content_is_cut_and_is_still_json():
    [span] = spans_of(sample(e.AfterToolExecution, arguments={"a": "x" * 10**6}), content=True)
    text = attributes(span)["gen_ai.tool.call.arguments"]
    assert len(text) <= MAX_CONTENT_BYTES
    assert "more characters]x" in json.loads(text)["a"]


@pytest.mark.parametrize("year", [1, 9999])
@pytest.mark.parametrize("duration", [1e308, float("inf"), float("nan")])
def test_values_that_otlp_cannot_hold_lose_no_span(year, duration):
    when = datetime(year, 1, 2, tzinfo=UTC)
    odd = e.AfterModelCall(model="m", timestamp=when, duration_ms=duration, input_tokens=2**64 - 1)
    [span] = spans_of(odd)
    assert attributes(span)["gen_ai.usage.input_tokens"] == str(2**64 - 1)


def test_open_spans_are_bounded_and_the_oldest_ends_as_unknown():
    made = []
    traces = Traces(made.append, content=False)
    for number in range(MAX_OPEN + 2):
        traces.feed(e.BeforeToolExecution(tool_name=f"t{number}", call_id=str(number)))
    assert [span.name for span in made] == ["execute_tool t0", "execute_tool t1"]
    assert made[0].facts["observers.status"] == "unknown"


def test_the_moments_of_a_span_are_bounded():
    edits = (e.AfterFileEdit(path="a", **TURN) for _ in range(MAX_MOMENTS + 5))
    [span] = spans_of(e.BeforeConversationTurn(**TURN), *edits)
    assert len(span.events) == MAX_MOMENTS


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("hosts/*/*.jsonl")), ids=lambda f: f"{f.parent.name}/{f.stem}"
)
def test_a_real_recording_gives_one_span_for_each_operation_and_no_orphan(file):
    translator = hosts.translator(file.parent.name)
    lines = enumerate(file.read_text().splitlines())
    events = [x for n, line in lines for x in translator.feed(json.loads(line), key=str(n))]
    events += translator.finish(key="end")
    spans = spans_of(*events)
    by_id = {span.span_id: span for span in spans}
    assert len(by_id) == len(spans)
    for kind, name in ((e.AfterToolExecution, "execute_tool"), (e.AfterModelCall, "chat")):
        calls = [span for span in spans if span.name.startswith(name)]
        ends = [event for event in events if isinstance(event, kind)]
        assert len(calls) == len(ends)
        # Only a model call between turns, as for a compaction, is a trace by itself.
        roots = [end for end in ends if kind is e.AfterModelCall and not end.turn_id]
        below = [span for span in calls if span.parent_span_id]
        assert len(below) == len(calls) - len(roots)
        for span in below:
            parent = by_id[span.parent_span_id]
            assert parent.trace_id == span.trace_id
            assert parent.start_time_unix_nano <= span.start_time_unix_nano
