import json

import pytest

from observers import events
from observers.events.taxonomy import COMPLETION
from observers.redact import redact_event
from observers.testing import sample
from observers.testing.samples import STORY

COMMON = set(events.Event.__struct_fields__)
# What an event has only when something went wrong, or only later, or only in a nested agent.
RIGHTLY_EMPTY = {"error", "tokens_after", "decision", "parent_agent_id"}
# An ordinary request, counted whole, has none of these.
RIGHTLY_EMPTY |= {"cache_write_1h_tokens", "web_searches", "tier", "region", "host_cost_usd"}
RIGHTLY_EMPTY |= {"partial"}


@pytest.mark.parametrize("kind", events.ALL, ids=lambda kind: kind.__name__)
def test_each_event_has_a_sample_with_its_fields_filled_in(kind):
    event = sample(kind)
    assert type(event) is kind
    assert set(STORY[kind]) <= set(kind.__struct_fields__)
    empty = {name for name in set(kind.__struct_fields__) - COMMON if not getattr(event, name)}
    assert empty <= RIGHTLY_EMPTY
    assert events.from_dict(json.loads(json.dumps(event.to_dict()))) == event
    assert redact_event(event) == event


def test_the_samples_of_a_pair_belong_together_and_come_in_order():
    order = list(STORY)
    for before, after in COMPLETION.items():
        assert order.index(before) < order.index(after)
        assert STORY[before].items() <= STORY[after].items()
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
