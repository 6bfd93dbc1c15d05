"""Tool calls in Codex's transcripts, under the names that its hooks give them."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from observers.events import Status
from observers.hosts.codex import tools
from observers.hosts.codex.rows import Body, CodexPart, Item
from observers.hosts.engine.facts import Called, Cursor, Fact, Outcome, Returned
from observers.hosts.engine.payload import Payload, parse

_SHELLS = ("shell", "shell_command", "exec_command", "container.exec", "local_shell_call")
_STATUS: dict[str, Status] = {"completed": "ok", "failed": "error", "declined": "denied"}
_EXIT_CODE = re.compile(r"(?m)^(?:Exit code:|Process exited with code) (-?\d{1,9})$")
_OPENINGS: dict[str, Status] = {
    "apply_patch verification failed": "error",
    "failed to parse function arguments": "error",
    "unsupported call": "error",
    "Script failed": "error",
    "exec command rejected": "denied",
    "patch rejected": "denied",
    "aborted": "interrupted",
}


def text_of(content: str | list[CodexPart] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.text for part in content if part.text)
    return content or ""


def called(body: Body, cursor: Cursor) -> Iterator[Fact]:
    call_id = body.call_id or body.id or f"{cursor.memory.get('thread')}@{cursor.offset}"
    name, given = body.name or body.type, body.arguments or body.action or body.input
    if isinstance(body.arguments, str):
        with suppress(ValueError):
            given = parse(body.arguments.encode())
    arguments = Payload({"input": given}).mapping("input")
    if name in _SHELLS:
        yield _command(call_id, arguments.get("cmd") or arguments.get("command"), cursor)
    elif name == "apply_patch":
        yield _patch(call_id, str(arguments.get("value") or arguments.get("input")), cursor)
    elif name == "web_search_call":
        yield Called(call_id=call_id, name="web_search", arguments=arguments)
        yield Returned(call_id, _STATUS.get(body.status or "", "ok"))
    else:
        if (body.namespace or "").startswith("mcp__"):
            name = f"{(body.namespace or '').removesuffix('__')}__{name}"
        server = name.split("__")[1] if name.startswith("mcp__") else None
        yield Called(call_id=call_id, name=name, arguments=arguments, server=server)
    cursor.memory["calls"] = [*cursor.memory.get("calls", [])[-63:], call_id]


def _command(call_id: str, command: Any, cursor: Cursor) -> Called:
    if isinstance(command, list):
        words = [str(word) for word in command]
        if len(words) == 2 and words[0] == "apply_patch":
            return _patch(call_id, words[1], cursor)
        command = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    call = Called(call_id=call_id, name="Bash", arguments={"command": command})
    for folder in tools.skills_read(str(command), cursor.memory.get("cwd")):
        call.skills[folder.name] = str(folder)
    return call


def _patch(call_id: str, patch: str, cursor: Cursor) -> Called:
    cwd = cursor.memory.get("cwd") or ""
    edits = [os.path.normpath(os.path.join(cwd, path)) for path in tools.patched(patch)]
    return Called(call_id=call_id, name="apply_patch", arguments={"command": patch}, edits=edits)


def finished(call_id: str, item: Item, cursor: Cursor) -> Iterator[Fact]:
    """Yield how a call ended. One that a script made has no other row, so it starts here too."""
    status = _STATUS.get(item.status or "")
    if status is None and isinstance(item, Body) and item.success is not None:
        status = "ok" if item.success else "error"
    error = item.stderr or Payload(item.error).text("message")
    if item.exit_code:
        status, error = "denied" if status == "denied" else "error", f"Exit code {item.exit_code}"
    elif item.exit_code == 0:
        status = status or "ok"
    if status is None:
        return
    yield Outcome(call_id, status, None if status == "ok" else error)
    if call_id in cursor.memory.get("calls", ()):
        return
    if item.command:
        yield _command(call_id, item.command, cursor)
        yield Returned(call_id, status)
    elif isinstance(item.changes, dict):
        yield Called(call_id=call_id, name="apply_patch", arguments={}, edits=list(item.changes))
        yield Returned(call_id, status)


def returned(body: Body) -> Iterator[Fact]:
    """Judge a call by its output, which is all that early versions give."""
    call_id, output, code = body.call_id or "", body.output, None
    text = str(output.get("content", "")) if isinstance(output, dict) else text_of(output)
    if text.startswith('{"output":'):
        with suppress(ValueError):
            said = Payload(parse(text.encode()))
            text, code = said.text("output") or "", said["metadata"].get("exit_code")
    heading = text[:300].partition("Output:")[0]
    if code is None and (found := _EXIT_CODE.search(heading)):
        code = int(found[1])
    if code:
        yield Returned(call_id, "error", f"Exit code {code}", text)
    elif code is None and (opening := next(filter(text.startswith, _OPENINGS), None)):
        if opening.startswith("apply_patch"):
            yield Outcome(call_id, "error", text)
        yield Returned(call_id, _OPENINGS[opening], text)
    else:
        yield Returned(call_id, "unknown" if "Process running" in heading else "ok", None, text)
