"""What the rows of Codex's transcripts mean."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from observers.events import Status
from observers.hosts.codex import forks, hooks, tasks
from observers.hosts.codex.rows import BODY, ROW, Body, CodexPart, CodexTokens, Item
from observers.hosts.engine import edits, lines, outputs
from observers.hosts.engine import facts as f
from observers.hosts.engine.facts import Called, Cursor, Fact, Outcome, Returned, Unhooked
from observers.hosts.engine.payload import Payload, parse
from observers.hosts.engine.transcript import elapsed
from observers.util.folders import is_local

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call")
_UNREAD = ("world_state", "compacted")
_INJECTED = ("<", "# AGENTS.md instructions")
_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>(?:\s*<path>(.*?)</path>)?")
_CWD = re.compile(r"<cwd>(.*?)</cwd>|Current working directory: (.*)")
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


def facts(cursor: Cursor) -> Iterator[Fact]:
    """Yield the facts after `cursor`, except those that a fork copied from its parent."""
    memory = cursor.memory
    #: A request's record comes before the row that says how much of the plan it has used.
    recorded: f.Usage | None = None
    for row in lines.rows(cursor, ROW):
        bare = not row.payload
        body = row if bare or row.type in _UNREAD else lines.part(cursor, row.payload, BODY)
        if body is None:
            continue
        cursor.at = row.timestamp or cursor.at
        if cursor.at and (body.role == "user" or body.type.endswith("_call_output")):
            memory["asked"] = cursor.at.timestamp()
        if row.type == "session_meta" or (not row.type and body.id and body.timestamp):
            if "thread" not in memory:
                yield _opened(body, cursor)
            elif body.id not in (None, memory["thread"]):
                memory.setdefault("parents", []).append(body.id)
        elif ("copy" in memory or "parents" in memory) and forks.is_copy(row, body, cursor):
            if body.info:
                memory["total"] = _key(body.info.total_token_usage)
            memory["model"] = body.model or memory.get("model")
        elif row.type == "token_usage_record" and body.usage:
            yield from _answering(cursor)
            memory["recorded"] = True
            call_id = body.response_id or f"{body.turn_id}@{row.timestamp}"
            recorded = _request(call_id, body.usage, body.model, body.turn_id, cursor)
            yield recorded
        elif body.type == "token_count":
            _note_limits(body, cursor)
            if recorded:
                recorded.plan_percent, recorded = memory.get("plan"), None
            yield from _token_count(body, cursor)
        elif row.type == "turn_context":
            cursor.turn_id = body.turn_id or cursor.turn_id
            memory.update(model=body.model, cwd=body.cwd or memory.get("cwd"), context=True)
        elif row.type == "compacted":
            yield f.Compacted()
        elif body.type == "message":
            yield from _message(body, cursor, bare=bare)
        elif body.type in _CALLS:
            yield from _answering(cursor)
            yield from _called(body, cursor)
        elif body.type.endswith("_call_output"):
            yield from _returned(body, cursor)
        else:
            yield from _event(body, cursor)


def _opened(body: Body, cursor: Cursor) -> f.Opened:
    thread = body.id or Path(cursor.path).name.partition(".")[0]
    cursor.memory.update(thread=thread, cwd=body.cwd, inherits=bool(body.history_base))
    if body.forked_from_id or body.subagent_history_start_ordinal:
        at = cursor.at and cursor.at.isoformat()
        cursor.memory.update(copy=[body.subagent_history_start_ordinal, at], inherits=True)
        cursor.memory["parents"] = [body.forked_from_id] if body.forked_from_id else []
    source = Payload(body.source)
    spawn = source["subagent"]["thread_spawn"]
    parent = body.parent_thread_id or spawn.name("parent_thread_id")
    session_id = body.session_id if body.session_id not in (None, thread) else parent
    if session_id:
        cursor.agent_id = cursor.agent_id or thread
    in_terminal = body.originator == "codex-tui" and not session_id
    cursor.memory.update(untitled=in_terminal, terminal=in_terminal)
    role = body.agent_role or spawn.name("agent_role")
    return f.Opened(
        session_id=session_id or thread,
        cwd=body.cwd,
        branch=body.git.branch if body.git else None,
        forked=bool(body.forked_from_id),
        agent_id=cursor.agent_id,
        agent_name=role or source["subagent"].name("other") or source.name("subagent") or "default",
    )


def _is_compacting(cursor: Cursor) -> bool:
    """A model that works in a task with neither a prompt nor a context is writing a summary."""
    return bool(cursor.memory.get("started")) and cursor.memory.get("context") is False


def _answering(cursor: Cursor) -> Iterator[Fact]:
    """The model is at work. If no message has started the turn, the agent gave it to itself."""
    memory = cursor.memory
    memory.pop("inherits", None)
    asked = memory["request"][0] if "request" in memory else memory.pop("asked", None)
    memory["request"] = [asked, elapsed(asked, cursor)]
    if memory.get("started") and cursor.turn_id and not _is_compacting(cursor):
        memory.update(started=False, said_in=None)
        now, began = cursor.at, memory.get("began")
        cursor.at = datetime.fromisoformat(began) if began else now
        if cursor.agent_id:
            yield f.Prompt(memory["root"] or cursor.turn_id, None, cursor.turn_id)
        else:
            yield f.OwnPrompt(cursor.turn_id, None, cursor.turn_id)
        cursor.at = now


def _message(body: Body, cursor: Cursor, *, bare: bool) -> Iterator[Fact]:
    text = _text_of(body.content)
    skill = _SKILL.match(text)
    if body.role == "assistant":
        yield from _answering(cursor)
        if not _is_compacting(cursor):
            cursor.memory.setdefault("said", []).append(text)
            yield f.Answer(text, relayed=cursor.memory.pop("reviewed", False))
    elif body.role == "user" and text.startswith(tasks.NOTIFICATION):
        yield from tasks.in_notification(text)
    elif body.role == "user" and skill:
        yield f.SkillUsed(skill[1], os.path.dirname(skill[2]) if skill[2] else None)
    elif body.role == "user" and text.startswith("<hook_prompt"):
        yield f.Verdict(True)
    elif body.role == "user" and bare:
        if not text.startswith(_INJECTED):
            yield from _prompt(text, body.type, cursor)
            return
        cwd = None if cursor.memory.get("cwd") else _CWD.search(text)
        if cwd:
            cursor.memory["cwd"] = cwd[1] or cwd[2]
            yield f.Opened(session_id=cursor.memory.get("thread", ""), cwd=cursor.memory["cwd"])


def _prompt(text: str, row_type: str, cursor: Cursor) -> Iterator[Fact]:
    """Start a turn, or steer the one that is under way. A text may come in two types of row."""
    memory = cursor.memory
    if memory.pop("untitled", False):
        yield Unhooked("titled")
    if "started" not in memory or not cursor.turn_id:
        yield f.Prompt(f"{memory.get('thread')}@{cursor.offset}", text)
    elif memory["started"]:
        memory.update(started=False, said_in=row_type)
        yield f.Prompt((cursor.agent_id and memory["root"]) or cursor.turn_id, text, cursor.turn_id)
    elif (memory.get("said_in") or row_type) == row_type:
        memory["said_in"] = row_type
        yield f.Message(text)


def _event(body: Body, cursor: Cursor) -> Iterator[Fact]:
    memory, item = cursor.memory, body.item
    if body.type == "task_started":
        memory["window"] = body.model_context_window
        # It may prove to be no turn, but a compaction or the user's own shell command.
        cursor.turn_id, memory["began"] = body.turn_id, cursor.at and cursor.at.isoformat()
        memory.pop("request", None)
        memory.pop("said", None)
        memory.update(started=True, recorded=False, root=body.root_turn_id, context=False)
    elif body.type == "user_message":
        yield from _prompt(str(body.message or ""), body.type, cursor)
    elif (item or body).type in ("ExitedReviewMode", "exited_review_mode"):
        memory["reviewed"] = True
    elif body.type == "item_completed" and item:
        if item.type == "UserMessage":
            yield from _prompt(_text_of(item.content), body.type, cursor)
        elif item.type == "Plan":
            memory["planned"] = memory.get("terminal")
        elif item.id:
            yield from _finished(item.id, item, cursor)
    elif body.type in ("exec_command_end", "patch_apply_end") and body.call_id:
        yield from _finished(body.call_id, body, cursor)
    elif body.type in ("task_complete", "turn_aborted"):
        if body.error:
            yield from _answering(cursor)
            error = Payload(body.error).text("message")
            yield f.Outcome(body.turn_id or "", "error", error)
            yield f.Ended("error", error)
        elif not (memory.get("started") and cursor.turn_id):
            yield f.Ended("ok" if body.type == "task_complete" else "interrupted")
        yield f.Verdict(False)
        if memory.pop("planned", False) and body.type == "task_complete":
            yield Unhooked("plan")
    elif body.type == "thread_settings_applied" and body.thread_settings:
        settings = body.thread_settings
        memory.update(model=settings.model or memory.get("model"), tier=settings.service_tier)
    elif body.guardian and body.token_usage and body.response_id:
        # No hook names the approval reviewer's own file, which has the same ids.
        review = body.guardian
        usage = _usage(
            body.response_id, body.token_usage, review.model, review.parent_turn_id, cursor
        )
        usage.agent_id, usage.tier = "guardian", None
        yield f.SideUsage(**asdict(usage))


def _token_count(body: Body, cursor: Cursor) -> Iterator[Fact]:
    """Yield a request if the running total has changed, unless it has a record of its own."""
    memory = cursor.memory
    if not body.info or not body.info.last_token_usage:
        return
    last = body.info.last_token_usage
    before, total = memory.get("total"), _key(body.info.total_token_usage)
    memory["total"] = total
    # Before its model has answered, a fork can only be repeating its parent's total.
    inherited = memory.pop("inherits", False) and before is None and total != _key(last)
    repeated = total == before or inherited or memory.get("recorded")
    if not repeated and (last.input_tokens or last.output_tokens):
        moment = cursor.at.timestamp() if cursor.at else cursor.offset
        yield _request(f"{memory.get('thread')}@{moment}:{total}", last, None, None, cursor)


def _note_limits(body: Body, cursor: Cursor) -> None:
    if body.info and body.info.model_context_window:
        cursor.memory["window"] = body.info.model_context_window
    limits = Payload(body.rate_limits)
    used = [limits[name].amount("used_percent") for name in limits.data]
    known = [percent for percent in used if percent is not None]
    if known:
        cursor.memory["plan"] = max(known)


def _request(
    call_id: str, tokens: CodexTokens, model: str | None, turn_id: str | None, cursor: Cursor
) -> f.Usage:
    """Return the request that the rows since the last one have answered."""
    memory, usage = cursor.memory, _usage(call_id, tokens, model, turn_id, cursor)
    usage.duration_ms = memory.pop("request", [None, None])[1]
    usage.response = "\n".join(memory.pop("said", ())) or None
    usage.context_window, usage.plan_percent = memory.get("window"), memory.get("plan")
    return usage


def _key(tokens: CodexTokens | None) -> str:
    return f"{tokens.input_tokens}+{tokens.output_tokens}" if tokens else ""


def _usage(
    call_id: str, tokens: CodexTokens, model: str | None, turn_id: str | None, cursor: Cursor
) -> f.Usage:
    kind = f.SideUsage if _is_compacting(cursor) else f.Usage
    return kind(
        call_id=call_id,
        model=model or cursor.memory.get("model"),
        turn_id=turn_id or cursor.turn_id,
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cached_input_tokens,
        cache_write_tokens=tokens.cache_write_input_tokens,
        tier=cursor.memory.get("tier"),
    )


def _text_of(content: str | list[CodexPart] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.text for part in content if part.text)
    return content or ""


def _called(body: Body, cursor: Cursor) -> Iterator[Fact]:
    """Yield the start of a tool call, under the name that Codex's hooks give the tool."""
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
        yield from tasks.in_call(call_id, name, Payload(arguments), cursor)
        if (body.namespace or "").startswith("mcp__"):
            name = f"{(body.namespace or '').removesuffix('__')}__{name}"
        server = name.split("__")[1] if name.startswith("mcp__") else None
        cwd = cursor.memory.get("cwd")
        yield Called(call_id=call_id, name=name, arguments=arguments, server=server, cwd=cwd)
    cursor.memory["calls"] = [*cursor.memory.get("calls", [])[-63:], call_id]


def _command(call_id: str, command: Any, cursor: Cursor) -> Called:
    if isinstance(command, list):
        words = [str(word) for word in command]
        if len(words) == 2 and words[0] == "apply_patch":
            return _patch(call_id, words[1], cursor)
        command = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    call = Called(call_id=call_id, name="Bash", arguments={"command": command})
    cwd = cursor.memory.get("cwd")
    for folder in hooks.skills_read(str(command), cwd if cwd and is_local(cwd) else None):
        call.skills[folder.name] = str(folder)
    return call


def _patch(call_id: str, patch: str, cursor: Cursor) -> Called:
    cwd = cursor.memory.get("cwd")
    return Called(call_id=call_id, name="apply_patch", arguments={"command": patch}, cwd=cwd)


def _finished(call_id: str, item: Item, cursor: Cursor) -> Iterator[Fact]:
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
    outcome = Outcome(call_id, status, None if status == "ok" else error, diffs=_diffs(item))
    has_call = call_id in cursor.memory.get("calls", ())
    ran_on = call_id in cursor.memory.get("processes", {}).values()
    if item.aggregated_output and (ran_on or not has_call) and item.source != "user_shell":
        outcome.output = outputs.text_of(parse(bytes(item.aggregated_output)))
    yield outcome
    yield from tasks.in_outcome(call_id, status, cursor)
    if has_call or item.source == "user_shell":
        return
    if item.command:
        yield _command(call_id, item.command, cursor)
        yield Returned(call_id, status)
    elif isinstance(item.changes, dict):
        yield Called(call_id=call_id, name="apply_patch", arguments={})
        yield Returned(call_id, status)


def _diffs(item: Item) -> dict[str, str | None]:
    diffs, changes = {}, Payload(item.changes)
    for path in changes.data:
        change = changes[path]
        if change.get("type") == "add":
            diffs[path] = edits.between("", change.text("content"))
        elif change.get("type") == "delete":
            diffs[path] = edits.between(change.text("content"), "")
        else:
            diffs[path] = None
            diffs[change.text("move_path") or path] = edits.of_diff(change.text("unified_diff"))
    return diffs


def _returned(body: Body, cursor: Cursor) -> Iterator[Fact]:
    """Judge a call by its output, which is all that early versions give."""
    call_id, output, code = body.call_id or "", body.output, None
    text = str(output.get("content", "")) if isinstance(output, dict) else _text_of(output)
    if text.startswith('{"output":'):
        with suppress(ValueError):
            wrapped = Payload(parse(text.encode()))
            text, code = wrapped.text("output") or "", wrapped["metadata"].get("exit_code")
    heading = text[:300].partition("Output:")[0]
    found = _EXIT_CODE.search(heading)
    if code is None and found:
        code = int(found[1])
    opening = next(filter(text.startswith, _OPENINGS), None)
    if code:
        yield Returned(call_id, "error", f"Exit code {code}", text)
    elif code is None and opening:
        if opening.startswith("apply_patch"):
            yield Outcome(call_id, "error", text)
        yield Returned(call_id, _OPENINGS[opening], text)
    else:
        yield Returned(call_id, "unknown" if "Process running" in heading else "ok", None, text)
    yield from tasks.in_output(call_id, text, heading, cursor)
