"""What the rows of Claude Code's transcripts mean."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from observers.events import Status
from observers.hosts.claude_code import results, tasks
from observers.hosts.claude_code.ledger import Inherited, Total
from observers.hosts.claude_code.rows import (
    EDIT,
    MESSAGE,
    PROGRESS,
    ROW,
    ClaudeRow,
    ContentBlock,
    Message,
)
from observers.hosts.claude_code.turns import OWN_OPENINGS
from observers.hosts.claude_code.unrun import Cause, Failed
from observers.hosts.engine import facts as f
from observers.hosts.engine import lines
from observers.hosts.engine.background import NOTIFICATION, notified_task
from observers.hosts.engine.facts import Cursor, Fact
from observers.hosts.engine.payload import Payload, parse
from observers.hosts.engine.transcript import elapsed

_NOT_TYPED = ("<local-command-", "<bash-", "<user-memory-input>")
#: How a prompt that is not the user's begins, and the kinds of `origin` that it may have.
_OWN_ORIGINS = ("task-notification", "auto-continuation", "coordinator", "peer", "channel")
_INTERRUPTED = "[Request interrupted by user"
_STOPPED = "The user doesn't want to "
_REFUSED = re.compile(f"{_STOPPED}|Permission to use .* denied|Claude requested permissions to ")
_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>")
_ARGUMENTS = re.compile(r"(?s)<command-args>(.*)</command-args>")
_SKILL_FOLDER = "Base directory for this skill: "
#: A larger `toolUseResult` holds whole files, so we use the text that the model was given.
_LARGEST_DETAIL = 16_384


def facts(cursor: Cursor) -> Iterator[Fact]:
    """Yield the facts after `cursor`. A request comes again with each part of its answer."""
    memory = cursor.memory
    repeated: set[str] | None = None
    for row in lines.rows(cursor, ROW):
        if repeated is None:
            repeated = _repeated(cursor.path)
        if row.session_id or row.type in ("summary", "file-history-snapshot"):
            cursor.recognized = True
        if row.type == "api-request" and row.timestamp:
            latest = list(memory.get("sent", {}).items())[-3:]
            memory["sent"] = {**dict(latest), str(row.id): row.timestamp.timestamp()}
            memory["long context"] = b'"context-1m' in bytes(row.params)
        elif row.type == "cost-state":
            yield from _end_of_copy(cursor)
            yield f.Exited() if row.model_usage is None else row.total()
        elif row.type == "progress":
            yield from _progress(row, cursor)
        elif row.type == "attachment":
            if row.attachment and row.attachment.type == "model_call":
                yield from _side_request(row, cursor)
            elif row.attachment and row.attachment.type == "queued_command":
                yield from _queued(row, cursor)
        elif row.type == "queue-operation":
            if row.operation == "enqueue":
                yield from _queued(row, cursor)
        elif row.type in ("user", "assistant", "system"):
            cursor.at = row.timestamp or cursor.at
            cursor.turn_id = row.turn_prompt_id or row.prompt_id or cursor.turn_id
            if cursor.path.endswith(".record"):
                continue
            if "opened" not in memory:
                memory["opened"] = True
                yield _opened(row, cursor)
            if "inline" in memory or (row.is_sidechain and not cursor.agent_id):
                _follow_chain(row, cursor)
            if row.type == "system":
                yield from _system(row, cursor)
            elif row.message:
                message = lines.part(cursor, row.message, MESSAGE)
                if message is None:
                    continue
                if row.type == "user":
                    yield from _user(row, message, cursor)
                elif message.id not in repeated:
                    yield from _assistant(row, message, cursor)


def _repeated(path: str) -> set[str]:
    """Return the ids of its parent's answers, if this is a side question, which repeats them."""
    if not os.path.basename(path).startswith("agent-aside_question"):
        return set()
    parent = Cursor(os.path.dirname(os.path.dirname(path)) + ".jsonl")
    rows = (row for row in lines.rows(parent, ROW) if row.type == "assistant" and row.message)
    answers = (lines.part(parent, row.message, MESSAGE) for row in rows)
    return {answer.id for answer in answers if answer and answer.id}


def _opened(row: ClaudeRow, cursor: Cursor) -> f.Opened:
    name = None
    cursor.agent_id = cursor.agent_id or row.agent_id
    if cursor.agent_id:
        with suppress(OSError, ValueError):
            about = Path(cursor.path).with_suffix(".meta.json").read_bytes()
            name = Payload(parse(about)).name("agentType")
    stem = os.path.splitext(os.path.basename(cursor.path))[0]
    return f.Opened(
        # Early versions began a resumed session's file with rows under the old session's id.
        session_id=stem if not cursor.agent_id and len(stem) == 36 else row.session_id or stem,
        cwd=row.cwd,
        branch=row.git_branch or None,
        agent_id=cursor.agent_id,
        agent_name=name,
    )


def _follow_chain(row: ClaudeRow, cursor: Cursor) -> None:
    """Set the cursor's agent. In version 1.0, sub-agents' rows are in the main file."""
    chains = cursor.memory.setdefault("inline", {})
    cursor.agent_id = None
    if row.is_sidechain:
        cursor.agent_id = row.agent_id or chains.get(row.parent_uuid) or row.uuid or "sidechain"
        chains[row.uuid or ""] = cursor.agent_id


def _system(row: ClaudeRow, cursor: Cursor) -> Iterator[Fact]:
    if row.subtype == "turn_duration":
        yield f.Ended("ok")
    elif row.subtype == "agents_killed":
        yield from tasks.agents_killed(cursor)
    elif row.subtype == "scheduled_task_fire":
        cursor.memory["scheduled"] = True
    elif row.subtype == "stop_hook_summary":
        objected = cursor.memory.pop("feedback", False) or bool(row.hook_additional_context)
        yield f.Verdict(objected and not row.prevented_continuation)
    elif row.subtype == "compact_boundary":
        if "own" not in cursor.memory and not cursor.agent_id:
            # What was compacted is in another file.
            cursor.memory.setdefault("parent", ["", None])
        about = row.compact_metadata
        yield f.Compacted(
            trigger=about.trigger if about else None,
            tokens_before=about.pre_tokens if about else None,
            tokens_after=about.post_tokens if about else None,
            duration_ms=about.duration_ms if about else None,
        )


def _side_request(row: ClaudeRow, cursor: Cursor) -> Iterator[Fact]:
    """A compaction's request has a row as it is sent, and another as its answer comes."""
    assert row.attachment
    cursor.at, cursor.agent_id = row.timestamp or cursor.at, None
    if row.attachment.sent:
        cursor.memory.update(
            model=row.attachment.sent.model, asked=cursor.at and cursor.at.timestamp()
        )
    tokens = row.attachment.came.usage if row.attachment.came else None
    if tokens:
        call_id = row.uuid or f"{row.session_id}@{row.timestamp}"
        usage = tokens.usage(call_id, cursor.memory.get("model"), cursor.turn_id, f.SideUsage)
        usage.duration_ms = elapsed(cursor.memory.get("asked"), cursor)
        yield usage


def _progress(row: ClaudeRow, cursor: Cursor) -> Iterator[Fact]:
    """Read a sub-agent's row that its parent's file repeats. Its own file may be gone."""
    about = lines.part(cursor, row.data, PROGRESS) if row.data else None
    inner = about.message if about else None
    if not about or not isinstance(inner, ClaudeRow) or not inner.message:
        return
    message = lines.part(cursor, inner.message, MESSAGE)
    name = f"agent-{about.agent_id}.jsonl"
    # Early versions keep its file beside its parent's, where it is a source of its own.
    if message is None or os.path.isfile(os.path.join(os.path.dirname(cursor.path), name)):
        return
    own_file = os.path.join(cursor.path.removesuffix(".jsonl"), "subagents", name)
    only_tokens = not about.agent_id or os.path.isfile(own_file)
    outer = cursor.at, cursor.agent_id
    cursor.at = inner.timestamp or row.timestamp or cursor.at
    cursor.agent_id = about.agent_id or row.parent_tool_use_id or "sidechain"
    inner.cwd = row.cwd
    read = _assistant if inner.type == "assistant" else _user
    for fact in read(inner, message, replace(cursor, memory={"own": True})):
        if type(fact) is f.Usage:
            yield f.RelayedUsage(**asdict(fact))
        elif isinstance(fact, f.Usage) or not only_tokens:
            yield fact
    cursor.at, cursor.agent_id = outer


def _queued(row: ClaudeRow, cursor: Cursor) -> Iterator[Fact]:
    """Read a text as it enters the queue or, if it is an attachment, as it joins the turn."""
    queued = row.attachment
    content = queued.prompt if queued else row.content
    if not isinstance(content, str):
        blocks = Payload({"blocks": content}).each("blocks")
        content = "\n".join(filter(None, (block.text("text") for block in blocks)))
    # Both rows have the time of queueing, which may be far from that of the rows around them.
    latest, cursor.at = cursor.at, row.timestamp or cursor.at
    joins = queued and queued.command_mode in (None, "prompt") and not queued.is_meta
    if content.startswith(NOTIFICATION):
        yield from tasks.in_notifications(content, cursor)
    elif queued and joins and content and not _is_own(content, queued.origin):
        yield f.Message(content, row.uuid)
    cursor.at = latest


def _is_own(text: str, origin: Any) -> bool:
    """Say whether a text that goes to the model comes from anyone but the user."""
    kind = origin.get("kind") if isinstance(origin, dict) else origin
    return kind in _OWN_ORIGINS or (kind != "human" and text.startswith(OWN_OPENINGS))


def _user(row: ClaudeRow, message: Message, cursor: Cursor) -> Iterator[Fact]:
    blocks = [] if isinstance(message.content, str) else message.content
    cursor.memory[f"asked {cursor.agent_id}"] = cursor.at and cursor.at.timestamp()
    answers = [block for block in blocks if block.type == "tool_result"]
    if answers:
        for block in answers:
            returned = _returned(row, block)
            yield returned
            if not block.is_error:
                yield from tasks.in_result(row.tool_use_result, returned.result, cursor)
        return
    text = _text(message)
    if text.startswith("Stop hook feedback:"):
        cursor.memory["feedback"] = True
        return
    scheduled = cursor.memory.pop("scheduled", False) and row.is_meta
    own = scheduled or row.prompt_source == "system" or _is_own(text, row.origin)
    if row.is_meta and not own:
        if not text.startswith(_NOT_TYPED):
            yield from _pending_command(cursor)
            name = cursor.memory.pop("skill", None) if text.startswith(_SKILL_FOLDER) else None
            if name:
                yield f.SkillUsed(name, text.partition("\n")[0].removeprefix(_SKILL_FOLDER))
        return
    cursor.memory.pop("command", None)
    cursor.memory.pop("skill", None)
    if row.is_compact_summary or text.startswith(_NOT_TYPED):
        return
    turn_id = row.turn_prompt_id or row.prompt_id or row.uuid or f"{row.session_id}@{cursor.at}"
    command = _COMMAND.search(text) if text.startswith("<command-") else None
    if text.startswith(_INTERRUPTED):
        yield f.Ended("interrupted")
    elif own:
        cursor.memory["skill"] = command and command[1]
        yield from tasks.in_notifications(text, cursor)
        yield f.OwnPrompt(turn_id, text, row.uuid, notified_task(text))
    elif command:
        # Only later rows show whether it goes to the model, or is a local command such as /model.
        found = _ARGUMENTS.search(text)
        arguments = found[1] if found else ""
        cursor.memory["command"] = [turn_id, f"/{command[1]} {arguments}".strip(), row.uuid]
        cursor.memory["skill"] = command[1]
    else:
        yield f.Prompt(turn_id, text, row.uuid)


def _pending_command(cursor: Cursor) -> Iterator[Fact]:
    if command := cursor.memory.pop("command", None):
        yield f.Prompt(*command)


def _text(message: Message) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(block.text for block in message.content if block.text)


def _returned(row: ClaudeRow, block: ContentBlock) -> f.Returned:
    content = block.content
    if isinstance(content, list):
        content = "\n".join(part.text for part in content if part.text)
    call_id = block.tool_use_id or ""
    if not block.is_error:
        detail = None
        if 0 < len(row.tool_use_result) <= _LARGEST_DETAIL:
            with suppress(ValueError):
                detail = parse(bytes(row.tool_use_result))
        cut_short = isinstance(detail, dict) and detail.get("interrupted") is True
        status: Status = "interrupted" if cut_short else "ok"
        return f.Returned(call_id, status, None, detail or content, _diff(row, detail))
    answer = str(content or "")
    invalid = answer.startswith("<tool_use_error>")
    error = answer.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    status = "error"
    if _INTERRUPTED in error[-100:] or row.tool_call_ended == "stopped_during_run":
        status = "interrupted"
    elif row.tool_denial_kind or _REFUSED.match(error):
        status = "denied"
    cause: Cause | None = "user" if error.startswith(_STOPPED) else "invalid" if invalid else None
    return Failed(call_id, status, error or None, cause=cause)


def _diff(row: ClaudeRow, detail: Any) -> str | None:
    """Return the hunks of an edit. A large result is parsed only if it is an edit's."""
    if detail is None and row.tool_use_result:
        with suppress(ValueError, RecursionError):
            EDIT.decode(row.tool_use_result)
            detail = parse(bytes(row.tool_use_result))
    return results.diff(Payload(detail))


def _request_so_far(message: Message, text: str, cursor: Cursor) -> tuple[float | None, str]:
    """Return when a request was made, and the text of its answer, which has a row for each part."""
    memory, key = cursor.memory, f"request {cursor.agent_id}"
    request_id, asked, said = memory.get(key) or (None, None, "")
    if request_id != message.id:
        asked, said = memory.pop(f"asked {cursor.agent_id}", None), ""
    said = f"{said}\n{text}" if said and text else said or text
    memory[key] = [message.id, asked, said]
    return asked, said


def _assistant(row: ClaudeRow, message: Message, cursor: Cursor) -> Iterator[Fact]:
    # An error is shown to the user as a message that no model wrote.
    if message.model == "<synthetic>":
        if row.is_api_error_message:
            yield f.Ended("error", _text(message))
        return
    memory = cursor.memory
    memory.pop("feedback", None)
    parent = row.request_session_id or (row.forked_from and row.forked_from.session_id)
    if parent and parent != row.session_id and "own" not in memory:
        memory["parent"] = [parent, cursor.at and cursor.at.isoformat()]
    elif not cursor.agent_id:
        yield from _end_of_copy(cursor)
    yield from _pending_command(cursor)
    skill = memory.pop("skill", None)
    if skill and skill == row.attribution_skill:
        yield f.SkillUsed(skill)
    tokens, text = message.usage, _text(message)
    if message.id and tokens:
        asked, said = _request_so_far(message, text, cursor)
        usage = tokens.usage(message.id, message.model, cursor.turn_id)
        usage.partial = message.stop_reason is None
        usage.duration_ms = elapsed(memory.get("sent", {}).get(row.request_ref, asked), cursor)
        usage.response = said or None
        usage.context_window = 1_000_000 if memory.get("long context") else None
        yield usage
        for number, extra in enumerate(tokens.iterations or ()):
            if extra.kind == "advisor_message":
                yield extra.usage(
                    f"{message.id}:{number}", extra.model, cursor.turn_id, f.SideUsage
                )
    else:
        yield f.Uncounted()
    if text:
        yield f.Answer(text, last=message.stop_reason not in (None, "tool_use", "pause_turn"))
    for block in () if isinstance(message.content, str) else message.content:
        if block.type == "tool_use" and block.id:
            yield _called(block.id, block.name or "unknown", Payload(block.input), row.cwd)


def _called(call_id: str, name: str, arguments: Payload, cwd: str | None) -> f.Called:
    call = f.Called(call_id=call_id, name=name, arguments=dict(arguments.data), cwd=cwd)
    if name.startswith("mcp__"):
        call.server = name.split("__")[1]
    elif name == "Skill":
        skill = arguments.name("skill") or arguments.name("command")
        if skill:
            call.skills[skill] = None
    return call


def _end_of_copy(cursor: Cursor) -> Iterator[Fact]:
    """Where a fork's copied rows end, yield the total that it has inherited."""
    cursor.memory["own"] = True
    parent = cursor.memory.pop("parent", None)
    if not parent:
        return
    session_id, last_copied = parent
    path = os.path.join(os.path.dirname(cursor.path), f"{os.path.basename(session_id)}.jsonl")
    if last_copied and cursor.at and os.path.isfile(path):
        total = _last_total(path, datetime.fromisoformat(last_copied), cursor.at)
        yield Inherited(parent_kept=True, total=total)
    else:
        yield Inherited(parent_kept=False, total=None)


def _last_total(path: str, after: datetime, before: datetime) -> Total | None:
    """Return the last total that a session wrote between two times."""
    total, reached = None, False
    for row in lines.rows(Cursor(path), ROW):
        if row.timestamp and row.timestamp > before:
            break
        reached = reached or bool(row.timestamp and row.timestamp >= after)
        if reached and row.type == "cost-state":
            total = row.total()
    return total
