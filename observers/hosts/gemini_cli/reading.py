"""What the rows of Gemini CLI's transcripts mean. A message comes again whenever it changes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field, json

from observers.hosts.engine import edits, lines
from observers.hosts.engine import facts as f
from observers.hosts.engine.facts import Cursor, Fact
from observers.hosts.engine.lines import Count, Time
from observers.hosts.engine.payload import Payload
from observers.hosts.engine.transcript import elapsed
from observers.hosts.gemini_cli import HOST, hints, hooks

_CWD = re.compile(r"(?:working in the directory: |Workspace Directories:\W*- )(.+)")
_SUMMARY = ("<state_snapshot>", "<scratchpad>")
#: Gemini CLI sends these to make its model go on with the same turn.
_NUDGES = ("System: Please continue.", "System: Potential loop detected", "[System: ")
#: It also sends this, which a user may type too, but not so soon after an answer.
_CONTINUE, _TOO_SOON = "Please continue.", timedelta(seconds=5)
_MAX_DURATIONS = 256
_BACKGROUNDED = re.compile(
    r"(?:<untrusted_context>\n)?Command (?:moved to|is running in) background\W+PID: (\d+)"
)


class _Tokens(Struct):
    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0


class _Part(Struct, rename="camel"):
    text: str | None = None
    thought: Any = None
    function_response: Raw = Raw()


class _Call(Struct, rename="camel"):
    id: str = ""
    name: str = "unknown"
    args: Any = None
    status: str = ""
    timestamp: Time | None = None
    result: Any = None
    result_display: Any = None
    agent_id: str | None = None


class _Row(Struct, rename="camel"):
    """A header, a message or an edit. An early version's whole file is a header with messages."""

    session_id: str | None = None
    start_time: Time | None = None
    messages: "list[_Row]" = []
    changed: "_Row | None" = field(default=None, name="$set")
    id: str = ""
    type: str = ""
    timestamp: Time | None = None
    content: str | list[_Part | str] | _Part | None = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[_Call] | None = None

    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        parts = self.content if isinstance(self.content, list) else [self.content or ""]
        return "".join(
            p if isinstance(p, str) else "" if p.thought else p.text or "" for p in parts
        )


_ROW = json.Decoder(_Row, strict=False)


def facts(cursor: Cursor) -> Iterator[Fact]:
    """Yield the facts after `cursor`, each as often as the file states it."""
    for row in lines.rows(cursor, _ROW):
        if row.session_id and "session" not in cursor.memory:
            cursor.at = row.start_time
            cursor.memory.update(session=row.session_id, cwd=_project(cursor.path))
            yield _opened(cursor)
        for message in row.messages or [row]:
            yield from _message(message, cursor)
        for message in row.changed.messages if row.changed else ():
            yield from _restated(message, cursor)


def _opened(cursor: Cursor) -> f.Opened:
    memory = cursor.memory
    return f.Opened(session_id=memory["session"], cwd=memory["cwd"], agent_id=cursor.agent_id)


def _project(path: str) -> str | None:
    for folder in Path(path).parents[1:3]:
        with suppress(OSError, ValueError):
            return (folder / ".project_root").read_text("utf-8").strip()
    return None


def _context(text: str, cursor: Cursor) -> Iterator[Fact]:
    if "session" not in cursor.memory or cursor.memory["cwd"]:
        return
    if found := _CWD.search(text):
        cursor.memory["cwd"] = found[1].strip()
        yield _opened(cursor)


def _restated(message: _Row, cursor: Cursor) -> Iterator[Fact]:
    text = message.text()
    if message.tokens:
        cursor.at = message.timestamp or cursor.at
        yield _usage(message, message.tokens, cursor)
    elif text.startswith("<session_context>"):
        yield from _context(text, cursor)
    elif text.startswith(_SUMMARY) and cursor.memory.get("summary") != message.id:
        cursor.at, cursor.memory["summary"] = message.timestamp or cursor.at, message.id
        yield f.Compacted()


def _message(message: _Row, cursor: Cursor) -> Iterator[Fact]:
    before, cursor.at, text = cursor.at, message.timestamp or cursor.at, message.text()
    if message.type == "user" and text.startswith(("<session_context>", *_SUMMARY)):
        yield from _restated(message, cursor)
    elif message.type == "user" and text:
        if not _is_nudge(text, before, cursor):
            yield from _prompt(message, text, cursor)
    elif message.type == "error":
        yield f.Ended("error", text)
    elif message.type == "info" and text.startswith("Request cancelled"):
        yield f.Ended("interrupted")
    elif message.type == "gemini":
        # A request is made at the last thing that happened before its first row.
        durations = cursor.memory.setdefault("durations", {})
        durations.setdefault(message.id, elapsed(before.timestamp() if before else None, cursor))
        if len(durations) > _MAX_DURATIONS:
            del durations[next(iter(durations))]
        if message.tokens:
            yield _usage(message, message.tokens, cursor)
        if text:
            yield f.Answer(text, last=not message.tool_calls)
        calls = message.tool_calls or []
        # A call's own time is overwritten when it ends, so its message's time is its start.
        yield from (_called(call, cursor) for call in calls)
        for call in calls:
            yield from _returned(call, cursor)


def _is_nudge(text: str, before: datetime | None, cursor: Cursor) -> bool:
    if not cursor.turn_id:
        return False
    at_once = bool(before and cursor.at and cursor.at - before < _TOO_SOON)
    return text.startswith(_NUDGES) or (text == _CONTINUE and at_once)


def _prompt(message: _Row, text: str, cursor: Cursor) -> Iterator[Fact]:
    """Start a turn, unless the text goes to the model with a tool's result."""
    hint = hints.read(text)
    typed, ended = hint or (text, {})
    yield from (f.TaskEnded(*task) for task in ended.items())
    task_id = next(reversed(ended), None)
    parts = message.content if isinstance(message.content, list) else []
    if hint and any(isinstance(part, _Part) and part.function_response for part in parts):
        yield f.Message(typed, message.id)
    else:
        cursor.turn_id = message.id
        yield f.Prompt(message.id, typed) if typed else f.OwnPrompt(message.id, None, None, task_id)


def _usage(message: _Row, tokens: _Tokens, cursor: Cursor) -> f.Usage:
    return f.Usage(
        call_id=message.id,
        model=message.model,
        turn_id=cursor.turn_id,
        duration_ms=cursor.memory.get("durations", {}).get(message.id),
        response=message.text() or None,
        input_tokens=tokens.input + tokens.tool,
        output_tokens=tokens.output + tokens.thoughts,
        cache_read_tokens=tokens.cached,
    )


def _called(call: _Call, cursor: Cursor) -> f.Called:
    arguments, kind = Payload(call.args), HOST.tool_kind(call.name)
    called = f.Called(call_id=call.id, name=call.name, arguments=dict(arguments.data))
    called.cwd, name = cursor.memory.get("cwd"), arguments.name("name")
    if kind == "skill" and name:
        called.skills[name] = None
    return called


def _returned(call: _Call, cursor: Cursor) -> Iterator[Fact]:
    if call.status not in ("success", "error", "cancelled"):
        return
    cursor.at = call.timestamp or cursor.at
    if call.agent_id:
        name = Payload(call.args).name("agent_name")
        yield f.Opened(session_id="", agent_id=call.agent_id, agent_name=name)
    parts = call.result if isinstance(call.result, list) else [call.result]
    response = Payload(parts[0] if parts else None)["functionResponse"]["response"]
    output, error = response.get("output"), response.text("error")
    if call.status == "success":
        kind = HOST.tool_kind(call.name)
        outcome = hooks.tool_outcome(kind, Payload({"llmContent": output}))
        diff = edits.of_display(Payload(call.result_display))
        yield f.Returned(call.id, *outcome, output, diff)
        launched = _BACKGROUNDED.match(output) if isinstance(output, str) else None
        if launched:
            yield f.TaskStarted(launched[1], ends_unseen=True)
    elif call.status == "error":
        yield f.Returned(call.id, "error", error)
    else:
        refused = re.search("User (denied|did not allow)", error or "")
        yield f.Returned(call.id, "denied" if refused else "interrupted", error)
