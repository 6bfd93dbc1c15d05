"""A coding agent's hook payloads, through the installed hook and the daemon, to a collector."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.hosts.live import Live, end_daemons, recording
from tests.otel.receiver import Receiver, attributes, milliseconds, tree
from tests.support import cli

CHAT = ("chat gemini-2.5-pro", [])


@pytest.fixture
def receiver(home):
    with Receiver() as receiver:
        receiver.configure(home)
        yield receiver


@pytest.fixture
def installation(home, project):
    live = Live(home, project)
    yield live
    end_daemons(live.layout)


def send(installation, host, payloads):
    for payload in payloads:
        moved = {**payload, "cwd": str(installation.project), "transcript_path": None}
        installation.hook(moved, host)
    installation.stop()


def test_a_session_with_a_sub_agent_arrives_as_one_trace(installation, receiver):
    installation.install("gemini-cli")
    send(installation, "gemini-cli", recording("gemini-cli", "subagent"))
    spans = receiver.spans
    [(turn, below)] = tree(spans)
    shell, done = ("execute_tool run_shell_command", []), ("execute_tool complete_task", [])
    assert turn == "invoke_agent gemini-cli"
    assert below == [
        CHAT,
        ("execute_tool invoke_agent", [("invoke_agent generalist", [CHAT, shell, CHAT, done])]),
        CHAT,
    ]
    assert len({span.trace_id for span in spans}) == 1
    root = spans[-1]
    for span in spans:
        assert root.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= root.end_time_unix_nano
    chat = attributes(spans[0])
    assert (chat["gen_ai.provider.name"], chat["gen_ai.usage.input_tokens"]) == ("gcp.gemini", 120)
    assert b"echo child" not in b"".join(receiver.accepted)

    receiver.accepted.clear()
    cli("export", "--otlp")
    assert receiver.spans == spans


def test_a_turn_stays_one_trace_when_the_daemon_stops_in_the_middle(installation, receiver):
    installation.install("claude-code")
    payloads = recording("claude-code", "tools")
    send(installation, "claude-code", payloads[:7])
    send(installation, "claude-code", payloads[7:])
    [(turn, below)] = tree(receiver.spans)
    assert (turn, len(below), len(receiver.spans)) == ("invoke_agent claude-code", 7, 8)
    calls = {attributes(span).get("gen_ai.tool.call.id"): span for span in receiver.spans}
    assert milliseconds(calls["toolu_010"]) == 59
    assert calls["toolu_020"].status.code == Status.STATUS_CODE_ERROR


def test_a_stalled_collector_loses_the_journal_nothing(installation, receiver):
    receiver.awake.clear()
    installation.install("claude-code")
    send(installation, "claude-code", recording("claude-code", "tools"))
    assert len(installation.rows("AfterToolExecution")) == 7
    [problem] = [f for f in installation.doctor(code=1)["findings"] if f["subject"] == "export"]
    assert "8 spans did not arrive" in problem["message"]

    receiver.awake.set()
    assert cli("export", "--otlp").stdout.startswith("Sent 8 spans")
    assert "export" not in [finding["subject"] for finding in installation.doctor()["findings"]]
