import json

import pytest

from observers import events
from observers.events.taxonomy import COMPLETION
from observers.hosts import HOSTS
from observers.redact import redact_event
from observers.testing import sample
from observers.testing.samples import STORY
from tests.hosts.sessions import filled_fields

COMMON = set(events.Event.__struct_fields__)
# What an event has only when something went wrong, or only later, or only in a nested agent.
RIGHTLY_EMPTY = {"error", "tokens_after", "decision", "parent_agent_id"}
# An ordinary request, counted whole, has none of these.
RIGHTLY_EMPTY |= {"cache_write_1h_tokens", "web_searches", "tier", "region", "host_cost_usd"}
RIGHTLY_EMPTY |= {"partial", "plan_percent"}
# A call is a command or names paths.
RIGHTLY_EMPTY |= {"command", "paths", "exit_code"}
ADDED_FROM_THE_PRICE_LIST = {"cost_usd"}


@pytest.fixture(scope="module")
def filled_by_agents():
    by_host = [filled_fields(host) for host in HOSTS]
    return {kind: set().union(*(each[kind] for each in by_host)) for kind in events.ALL}


@pytest.mark.parametrize("kind", events.ALL, ids=lambda kind: kind.__name__)
def test_each_event_has_a_sample_with_its_fields_filled_in(kind, filled_by_agents):
    event = sample(kind)
    assert type(event) is kind
    assert set(STORY[kind]) <= set(kind.__struct_fields__)
    expected = (filled_by_agents[kind] or set(kind.__struct_fields__)) - COMMON - {"event"}
    empty = {name for name in expected if getattr(event, name) in (None, "", [], {})}
    assert empty <= RIGHTLY_EMPTY
    assert events.from_dict(json.loads(json.dumps(event.to_dict()))) == event
    assert redact_event(event) == event


def test_no_sample_fills_a_field_that_no_agent_fills(filled_by_agents):
    given = {kind: filled for kind, filled in filled_by_agents.items() if filled}
    assert events.AfterToolExecution in given
    for kind, filled in given.items():
        assert STORY[kind].keys() - filled <= ADDED_FROM_THE_PRICE_LIST, kind


def test_a_sample_call_has_the_fields_that_every_agent_gives():
    call, failed = sample("AfterToolExecution"), sample("ToolError")
    assert call.command == call.arguments["command"] == "pytest tests/test_dates.py"
    assert (call.exit_code, call.output, call.result) == (0, *["12 passed in 1.62s"] * 2)
    assert failed.paths == ["/home/ada/app/src/date.py"]


def test_the_samples_of_a_pair_belong_together_and_come_in_order():
    order = list(STORY)
    for before, after in COMPLETION.items():
        assert order.index(before) < order.index(after)
        # No agent repeats a request's messages at its end.
        shared = STORY[before].keys() - {"messages"}
        assert all(STORY[before][name] == STORY[after][name] for name in shared)
        assert sample(before).event_id != sample(after).event_id


def test_a_sample_takes_an_alias_and_changes():
    event = sample("tool:after", tool_name="Read", duration_ms=None)
    assert (type(event), event.tool_name, event.duration_ms) == (
        events.AfterToolExecution,
        "Read",
        None,
    )


def test_a_mistake_in_a_sample_is_named():
    with pytest.raises(TypeError, match=r"no field 'duration'\. Did you mean duration_ms\?"):
        sample("AfterToolExecution", duration=5)
    with pytest.raises(ValueError, match="status"):
        sample("AfterToolExecution", status="fine")
    with pytest.raises(ValueError, match="Did you mean AfterToolExecution"):
        sample("AfterToolExecutoin")
