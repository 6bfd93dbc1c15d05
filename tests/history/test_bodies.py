"""A stored event repeats no text, and reads whole."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from observers import events as e
from observers.events.codec import required_fields
from observers.journal.bodies import decode_event, decode_json_form, encode_event
from observers.journal.content import WITHHELD, trimmed_fields
from observers.util.values import as_text
from tests.history.helpers import events
from tests.report.story import journal

SHELL = {"tool_name": "Bash", "tool_kind": "shell", "arguments": {"command": "make all"}}
LINES = "".join(f"line {number} of the output\n" for number in range(500))


def stored(event, content):
    """Return an event's body, having checked that both ways of reading it give the event."""
    name, body = type(event).__name__, encode_event(event, content)
    expected = replace(event, **trimmed_fields(event, content))
    assert decode_event(name, body) == expected
    assert list(decode_json_form(name, body).items()) == list(expected.to_dict().items())
    return body


@pytest.mark.parametrize("content", ["full", "preview"])
@pytest.mark.parametrize("output", [LINES[:300], LINES], ids=["short", "long"])
@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        (e.AfterToolExecution, lambda text: {"result": {"stdout": text, "stderr": ""}}),
        (e.AfterToolExecution, lambda text: {"result": [{"text": f"Output: {text}\nCode: 0"}]}),
        (e.ToolError, lambda text: {"error": f"Exit code 2\n{text}"}),
    ],
)
def test_a_command_and_an_output_are_stored_once(kind, wrap, output, content):
    body = stored(kind(command="make all", output=output, **SHELL, **wrap(output)), content)
    assert (body.count(b"make all"), body.count(b"line 3 of")) == (1, 1)
    assert body.count(b"line 497 of") == (output == LINES)
    assert b"null" not in body


def test_an_output_that_is_the_result_as_json_is_stored_once():
    result = {"rows": [{"city": "Oslo", "degrees": 3.5}, {"city": "Lima", "degrees": None}]}
    call = e.AfterToolExecution(tool_name="x", result=result, output=as_text(result))
    assert stored(call, "preview").count(b"Lima") == 1


@given(*[st.text("ab\n\u00e9\U0001f600", max_size=60)] * 4, st.integers(1, 40))
def test_any_output_reads_back_whatever_it_shares_with_the_result(a, b, c, d, times):
    event = e.AfterToolExecution(tool_name="x", result=a + b * times + c, output=b * times + d)
    for content in ("full", "preview", "off"):
        stored(event, content)


@pytest.mark.parametrize("kind", e.ALL)
def test_an_event_with_no_field_set_reads_with_all_of_them(kind):
    stored(kind(**dict.fromkeys(required_fields(kind), "x")), "preview")


def test_a_command_that_differs_from_the_arguments_is_kept():
    stored(e.BeforeToolExecution(command="make", **SHELL), "preview")


def test_with_content_off_no_text_is_left():
    call = e.AfterToolExecution(
        command="make all", paths=["/a"], output=LINES, exit_code=2, **SHELL
    )
    read = decode_event("AfterToolExecution", stored(call, "off"))
    assert (read.command, read.paths, read.output, read.exit_code) == (WITHHELD, [], WITHHELD, 2)
    assert b"line" not in stored(e.AfterFileEdit(path="/a", diff=LINES), "off")


@pytest.mark.parametrize(
    ("arguments", "paths"),
    [
        ({"path": "/app/a.py", "content": "[cut: 9 more characters]"}, ["/app/a.py"]),
        ({"path": "a.py"}, []),
        ({"patch": "*** Begin Patch\n*** Add File: /a\n+a"}, ["/a"]),
        ({"patch": "*** Begin Patch\n*** Add File: /a\n+[cut: 9 more characters]"}, []),
    ],
)
def test_a_call_that_was_stored_without_paths_gets_them_if_all_are_known(arguments, paths):
    old = {"tool_name": "Edit", "tool_kind": "edit", "arguments": arguments, "project": "/app"}
    body = json.dumps(old).encode()
    assert decode_event("ToolError", body).paths == paths
    assert decode_json_form("ToolError", body)["paths"] == paths


def test_a_garbled_reference_makes_an_event_unreadable_and_raises_nothing():
    body = encode_event(e.ToolError(tool_name="x", error=LINES, output=LINES), "full")
    assert decode_event("ToolError", body.replace(b'[["error"]', b'[["error","x"]')) is None


def test_export_gives_back_what_a_host_emitted(project):
    call = e.AfterToolExecution(result=LINES[:300], output=LINES[5:300], **SHELL)
    journal(project, [call])
    [row] = events("AfterToolExecution")
    assert e.from_dict(row) == replace(call, command="make all", project=str(project))
