"""When Claude Code's background commands, monitors and sub-agents start and end."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field, json

from observers.events import Status
from observers.hosts.engine.background import FINAL, ended_in
from observers.hosts.engine.facts import Cursor, Fact, TaskEnded, TaskStarted

_RESUMED = re.compile(r'Agent "(.+?)" .*resumed it in the background')
_BACKGROUNDED = re.compile(r"Command running in background with ID: (\w+)")
_MAX_TASKS = 256


class _Polled(Struct):
    task_id: str | None = None
    status: str | None = None


class _ToolResult(Struct, rename="camel"):
    """The fields of a `toolUseResult` that are about a task."""

    status: str | None = None
    message: str | None = None
    error: Any = None
    background_task_id: str | None = None
    agent_id: str | None = None
    resumed_agent_id: str | None = None
    task_id: str | None = None
    timeout_ms: Any = None
    shell_id: str | None = None
    task: _Polled | None = None
    stopped_task: str | None = field(default=None, name="task_id")
    stopped_shell: str | None = field(default=None, name="shell_id")


_TOOL_RESULT = json.Decoder(_ToolResult)
_NO_TASK = _ToolResult()


def in_result(detail: Raw, content: object, cursor: Cursor) -> Iterator[Fact]:
    """Yield what a successful call says of a task. A sub-agent's may have no `toolUseResult`."""
    if not detail:
        found = _BACKGROUNDED.match(content) if isinstance(content, str) else None
        if found:
            yield from _start(found[1], cursor)
        return
    try:
        result = _TOOL_RESULT.decode(detail)
    except (ValueError, RecursionError):  # Some tools' results have other shapes.
        return
    if result == _NO_TASK:
        return
    launched = result.status in ("async_launched", "remote_launched") and not result.error
    resumed = _RESUMED.match(result.message or "")
    agent_id = result.resumed_agent_id or (resumed and resumed[1]) or (launched and result.agent_id)
    stopped = result.stopped_task or result.stopped_shell
    polled = result.task or _Polled(result.shell_id, result.status)
    if agent_id:
        yield from _start(agent_id, cursor, is_agent=True)
    elif result.background_task_id:
        yield from _start(result.background_task_id, cursor)
    elif result.task_id and (launched or result.timeout_ms is not None):
        yield from _start(result.task_id, cursor)
    elif stopped and result.message:
        yield from _end(stopped, "interrupted", cursor)
    elif polled.task_id and polled.status in FINAL:
        yield from _end(polled.task_id, FINAL[polled.status], cursor)


def in_notifications(text: str, cursor: Cursor) -> Iterator[Fact]:
    for task_id, status in ended_in(text):
        yield from _end(task_id, status, cursor)


def agents_killed(cursor: Cursor) -> Iterator[Fact]:
    """The user has stopped all background sub-agents. Some versions do not name them."""
    for task_id, (_, status, is_agent) in list(cursor.memory.get("tasks", {}).items()):
        if is_agent and not status:
            yield from _end(task_id, "interrupted", cursor)


def _start(task_id: str, cursor: Cursor, *, is_agent: bool = False) -> Iterator[Fact]:
    # A sub-agent's tasks may be stopped with it, and no row says so.
    yield TaskStarted(task_id, ends_unseen=bool(cursor.agent_id))
    if not _remember(task_id, None, is_agent, cursor):
        _, status, _ = cursor.memory["tasks"][task_id]
        if status:
            yield TaskEnded(task_id, status)


def _end(task_id: str, status: Status, cursor: Cursor) -> Iterator[Fact]:
    if _remember(task_id, status, False, cursor):
        yield TaskEnded(task_id, status)


def _remember(task_id: str, status: Status | None, is_agent: bool, cursor: Cursor) -> bool:
    """Store a task's state and return true, unless a later state is known.

    A quick task's end is written before its start, and an end is repeated after a restart.
    """
    tasks = cursor.memory.setdefault("tasks", {})
    time = cursor.at.timestamp() if cursor.at else 0
    if task_id in tasks and tasks[task_id][0] > time:
        return False
    tasks[task_id] = [time, status, is_agent]
    if len(tasks) > _MAX_TASKS:
        del tasks[next(iter(tasks))]
    return True
