import copy
import json
import pickle
import re
from datetime import UTC, datetime, timedelta, timezone

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from observers import Runtime, events
from observers.events import codec
from observers.events.taxonomy import COMPLETION, TABLE
from observers.testing import sample

TEXT = st.text(max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e9, 1e9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def values_for(info):
    match type(info).__name__:
        case "UnionType":
            return st.one_of(*map(values_for, info.types))
        case "LiteralType":
            return st.sampled_from(info.values)
        case "DictType":
            return st.dictionaries(TEXT, JSON, max_size=3)
        case "ListType":
            return st.lists(values_for(info.item_type), max_size=3)
        case "DateTimeType":
            return st.datetimes(timezones=st.just(UTC))
        case name:
            numbers = {"IntType": st.integers(0, 10**9), "FloatType": st.floats(0, 100)}
            rest = {"StrType": TEXT, "BoolType": st.booleans(), "NoneType": st.none()}
            return {**numbers, **rest, "AnyType": JSON}[name]


ANY_EVENT = st.one_of(
    st.builds(kind, **{f.name: values_for(f.type) for f in msgspec.inspect.type_info(kind).fields})
    for kind in events.ALL
)


@given(ANY_EVENT)
def test_an_event_survives_its_json_form_and_its_snapshot(event):
    assert events.from_dict(json.loads(json.dumps(event.to_dict()))) == event
    assert codec.decode(type(event), codec.encode(event)) == event


@pytest.mark.parametrize("number", [10**30, -(10**30), str(10**30), 1e308, float("nan"), "inf"])
def test_a_number_out_of_range_is_refused_when_read_and_unknown_when_emitted(number):
    names = ("iteration", "tokens", "duration_ms", "quality_score", "cost_usd", "searches")
    # A model with no price, so that nothing is filled in on the way.
    unpriced = {events.AfterModelCall: {"model": "house-model", "cost_usd": None}}
    cases = [
        (sample(kind, **unpriced.get(kind, {})), field)
        for kind in events.ALL
        for field in kind.__struct_fields__
        if any(name in field for name in names)
    ]
    got = []
    with Runtime() as runtime:
        runtime.observe(events.Event, got.append)
        for event, field in cases:
            with pytest.raises(ValueError, match=rf"at `\$\.{field}`"):
                events.from_dict({**event.to_dict(), field: number})
            runtime.emit(msgspec.structs.replace(event, **{field: number}))
    expected = [msgspec.structs.replace(event, **{field: None}) for event, field in cases]
    assert len(cases) > 20
    assert [event for event in got if event.host == "sample"] == expected


@pytest.mark.parametrize("moment", ["9999-12-31T23:00:00-05:00", "0001-01-01T01:00:00+05:00"])
def test_a_time_that_utc_cannot_hold_keeps_its_clock_time(moment):
    got = [events.from_dict({"event": "SessionStart", "timestamp": moment})]
    with Runtime() as runtime:
        runtime.observe(events.SessionStart, got.append)
        runtime.emit(events.SessionStart(timestamp=datetime.fromisoformat(moment)))
    assert [event.timestamp.isoformat() for event in got] == [f"{moment[:19]}+00:00"] * 2


def test_the_taxonomy_has_forty_events_and_takes_no_more():
    assert len(set(events.ALL)) == 40
    assert {kind.__name__ for kind in events.ALL} < set(events.__all__)
    with pytest.raises(TypeError, match="closed"):

        class Mine(events.SessionStart, frozen=True):
            pass


def test_every_completion_has_an_outcome():
    assert len(COMPLETION) == 12
    for after in COMPLETION.values():
        assert {"status", "error", "duration_ms"} <= set(after.__struct_fields__)


def test_events_are_frozen():
    with pytest.raises(AttributeError):
        events.SessionStart().reason = "changed"


def test_ids_are_distinct_and_of_one_form():
    ids = {events.SessionStart().event_id for _ in range(70_000)}
    assert len(ids) == 70_000
    assert all(re.fullmatch("[0-9a-f]{28}", event_id) for event_id in ids)


def test_the_json_form_is_flat_and_in_utc():
    noon = datetime(2026, 1, 2, 12, tzinfo=timezone(timedelta(hours=2)))
    data = events.AfterToolExecution(tool_name="Bash", timestamp=noon).to_dict()
    assert (data["event"], data["tool_name"], data["status"]) == (
        "AfterToolExecution",
        "Bash",
        "ok",
    )
    assert data["timestamp"] == "2026-01-02T10:00:00.000000+00:00"


@pytest.mark.parametrize("kind", [datetime, type("Frozen", (datetime,), {})])
@pytest.mark.parametrize("microsecond", [0, 1, 120_000])
def test_a_time_always_has_six_decimals(kind, microsecond):
    when = kind(999, 1, 2, 12, 0, 0, microsecond, timezone(timedelta(hours=2)))
    written = events.SessionStart(timestamp=when).to_dict()["timestamp"]
    assert written == f"0999-01-02T10:00:00.{microsecond:06}+00:00"


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("tool:before", "BeforeToolExecution"),
        ("BEFORE-TOOL_USE", "BeforeToolExecution"),
        ("turn:after", "AfterIteration"),
        ("on_complete", "AfterConversationTurn"),
        ("post_error", "AgentError"),
        ("session end", "SessionEnd"),
    ],
)
def test_aliases_ignore_case_and_separators(name, meant):
    assert events.resolve(name).__name__ == meant


def test_no_alias_is_taken_by_another_event():
    assert all(events.resolve(alias) is row.event for row in TABLE for alias in row.aliases)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"event": "BeforeToolExec"}, "Did you mean BeforeToolExecution"),
        ({"event": "BeforeToolExecution"}, "tool_name"),
        ({"event": "AfterCheckpoint", "quality_score": 101}, "quality_score"),
        ({"event": "AfterCompaction", "status": "fine"}, "status"),
        ({"event": "SessionStart", "timestamp": "today"}, "timestamp"),
        ({}, '"event"'),
    ],
)
def test_a_bad_json_form_names_its_cause(data, cause):
    with pytest.raises(ValueError, match=cause):
        events.from_dict(data)


def test_copies_of_read_only_values_can_be_changed():
    event = events.from_dict({"event": "tool:before", "tool_name": "x", "arguments": {"a": [1]}})
    for copied in (copy.deepcopy(event.arguments), pickle.loads(pickle.dumps(event.arguments))):
        copied["a"].append(2)
        assert copied == {"a": [1, 2]}
    assert event.arguments == {"a": [1]}
