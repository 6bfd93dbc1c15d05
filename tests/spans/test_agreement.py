"""The report, its timeline, OTLP and `diagnostics` agree about the same events."""

import json
from collections import Counter

import pytest

from observers import events as e
from observers import hosts
from observers.report import summarize
from tests.otel.receiver import attributes, milliseconds
from tests.otel.test_traces import spans_of
from tests.report.story import at, journal
from tests.report.test_timeline import outline, rows
from tests.support import FIXTURES, records

RECORDINGS = sorted(FIXTURES.glob("hosts/*/*.jsonl"))
COUNTS = {"turn": "turns", "agent": "sub_agents", "tool": "tool_calls", "model": "model_calls"}
COUNTS["compaction"] = "compactions"


def translated(file):
    """Return a recording's events, as if a hook had come every second."""
    translator = hosts.translator(file.parent.name)
    payloads = enumerate(map(json.loads, file.read_text().splitlines()))
    events = [x for n, payload in payloads for x in translator.feed(payload, key=str(n), at=at(n))]
    return events + translator.finish(key="end")


@pytest.mark.parametrize(
    ("commands", "seconds"),
    [("aaaa", [5, 6]), ("abab", [5, 6]), ("abba", [1, 10])],
    ids=["alike", "in order", "nested"],
)
def test_overlapping_calls_with_no_ids_go_by_their_arguments_and_then_in_order(
    project, commands, seconds
):
    kinds = [e.BeforeToolExecution] * 2 + [e.AfterToolExecution] * 2
    events = [
        kind(tool_name="Bash", arguments={"command": command}, timestamp=at(time))
        for kind, command, time in zip(kinds, commands, (0, 4, 5, 10), strict=True)
    ]
    journal(project, events)
    expected = [1000 * number for number in seconds]
    assert sorted(call["duration_ms"] for call in summarize()["slowest"]) == expected
    assert sorted(row["duration"] for row in rows() if row["kind"] == "tool") == expected
    assert [milliseconds(span) for span in spans_of(*events)] == expected
    assert [data["duration_ms"] for data in records("diagnostics", "duration")] == expected


def test_a_codex_sub_agent_is_inside_the_turn_that_started_it(project):
    events = translated(FIXTURES / "hosts/codex/subagent.jsonl")
    journal(project, events)
    assert "..default" in outline()
    spans = {span.name: span for span in spans_of(*events)}
    assert spans["invoke_agent default"].parent_span_id == spans["invoke_agent codex"].span_id


def kind_of(span):
    operation = span.name.split()[0]
    if operation == "invoke_agent":
        return "agent" if span.parent_span_id else "turn"
    return {"execute_tool": "tool", "chat": "model", "compact": "compaction"}.get(operation)


def path_in_otlp(span, by_id):
    said = attributes(span)
    ids = (said.get(key) for key in ("observers.turn.id", "gen_ai.agent.id", "gen_ai.tool.call.id"))
    above = path_in_otlp(by_id[span.parent_span_id], by_id) if span.parent_span_id else ()
    return (*above, (kind_of(span), said["observers.status"], *ids))


def path_in_timeline(row, page):
    if row["kind"] == "session":
        return ()
    said = row["details"]
    ids = (
        said.get("turn_id"),
        said.get("agent_id"),
        ("tool_name" in said and said["call_id"]) or None,
    )
    above = path_in_timeline(page[row["parent"]], page)
    return (*above, (row["kind"], row.get("status", "ok"), *ids))


@pytest.mark.parametrize("file", RECORDINGS, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_the_report_and_otlp_agree_on_a_real_recording(project, file):
    events = translated(file)
    journal(project, events)
    totals, page = summarize()["totals"], rows()
    by_id = {span.span_id: span for span in spans_of(*events) if kind_of(span)}
    kinds = Counter(map(kind_of, by_id.values()))
    # A report counts the agent's own turns with the user's.
    kinds["turn"] -= sum(
        isinstance(x, e.BeforeConversationTurn) and x.origin == "agent" for x in events
    )
    assert kinds["turn"] > 0
    assert {kind: totals[name] for kind, name in COUNTS.items()} == {k: kinds[k] for k in COUNTS}

    shown = [(path_in_timeline(row, page), row) for row in page if row["kind"] in COUNTS]
    sent = [(path_in_otlp(span, by_id), span) for span in by_id.values()]
    assert Counter(path for path, _ in shown) == Counter(path for path, _ in sent)
    failed = [path for path, _ in sent if path[-1][:2] == ("tool", "error")]
    assert totals["tool_errors"] == len(failed)

    # A span must have a length in OTLP, even where nobody measured one, and covers what it holds.
    lengths = {path: milliseconds(span) for path, span in sent}
    holders = {path[:-1] for path in lengths}
    tools = {path: row.get("duration") for path, row in shown if row["kind"] == "tool"}
    assert totals["tool_ms"] == pytest.approx(sum(filter(None, tools.values())))
    for path, took in tools.items():
        if took is not None:
            assert lengths[path] >= took if path in holders else lengths[path] == took
