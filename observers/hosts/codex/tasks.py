"""When Codex's background commands and sub-agents start and end.

A command's task has the id of the call that started it, and a sub-agent's that of its thread.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from observers.events import Status
from observers.hosts.engine.facts import Cursor, Fact, TaskEnded, TaskStarted
from observers.hosts.engine.payload import Payload, parse

NOTIFICATION = "<subagent_notification>"
_RUNNING = re.compile(r"Process running with session ID (\d+)")
_FINAL: dict[str, Status] = {
    "completed": "ok",
    "errored": "error",
    "interrupted": "interrupted",
    "shutdown": "interrupted",
    "not_found": "unknown",
}
_FOLLOWED = ("spawn_agent", "wait_agent", "wait", "write_stdin")
_MAX_PROCESSES = 256


def in_call(call_id: str, name: str, arguments: Payload, cursor: Cursor) -> Iterator[Fact]:
    """Remember a call whose output will be about a task."""
    if name in _FOLLOWED:
        cursor.memory.setdefault("followed", {})[call_id] = [name, arguments.name("session_id")]
    elif name == "close_agent":
        target = arguments.name("target") or arguments.name("id")
        if target:
            yield TaskEnded(target, "interrupted")


def in_output(call_id: str, text: str, heading: str, cursor: Cursor) -> Iterator[Fact]:
    """Yield what a call's output says of tasks. `heading` is its part before a command's own."""
    name, polled = cursor.memory.get("followed", {}).pop(call_id, (None, None))
    running = _RUNNING.search(heading)
    if name == "write_stdin":
        task_id = None if running else cursor.memory.get("processes", {}).pop(polled, None)
        if task_id:
            yield TaskEnded(task_id, "ok" if "exited with code 0\n" in heading else "error")
    elif name == "spawn_agent":
        agent_id = _object(text).name("agent_id")
        if agent_id:
            yield TaskStarted(agent_id)
    elif name:
        for agent_id, state in _object(text)["status"].data.items():
            yield from _agent_state(agent_id, state)
    elif running:
        processes = cursor.memory.setdefault("processes", {})
        processes[running[1]] = call_id
        if len(processes) > _MAX_PROCESSES:
            del processes[next(iter(processes))]
        yield TaskStarted(call_id)


def in_outcome(call_id: str, status: Status, cursor: Cursor) -> Iterator[Fact]:
    """Yield the end of a command's task, if the call that has finished started one."""
    processes = cursor.memory.get("processes", {})
    for process in [each for each, task_id in processes.items() if task_id == call_id]:
        yield TaskEnded(processes.pop(process), status)


def in_notification(text: str) -> Iterator[Fact]:
    about = _object(text.removeprefix(NOTIFICATION).rpartition("</")[0])
    agent_id = about.name("agent_path") or about.name("agent_id")
    if agent_id:
        yield from _agent_state(agent_id, about.get("status"))


def _agent_state(agent_id: str, state: object) -> Iterator[Fact]:
    """A state is a name, or an object with the name as its only key."""
    name = next(iter(state), None) if isinstance(state, dict) else state
    if isinstance(name, str) and name in _FINAL:
        yield TaskEnded(agent_id, _FINAL[name])


def _object(text: str) -> Payload:
    with suppress(ValueError):
        return Payload(parse(text.encode()))
    return Payload(None)
