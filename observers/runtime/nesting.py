"""The open blocks of sessions, turns and sub-agents. Events inside them inherit their ids."""

from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from observers.events import AfterModelCall, BeforeIteration, Event
from observers.runtime.tracker import TRACKED, Tracker


class Progress(Struct):
    """What the agent of a block has done so far."""

    #: The input and output tokens of each model call.
    usage: list[tuple[int, int]] = field(default_factory=list)
    #: How many of the agent's own model calls were answered.
    replies: int = 0
    iterations: int = 0
    iteration_numbers: "count[int]" = field(default_factory=lambda: count(1))
    #: The tool calls of the open iteration, if there is one.
    tool_calls: list[dict[str, Any]] | None = None


class Block(NamedTuple):
    """An open `with` block of a session, a turn or a sub-agent."""

    runtime: object
    start: Event
    progress: Progress


class SideTask(Struct):
    """A tool call or a compaction. A model that it calls is not the agent's own."""

    start: Event
    outer: "SideTask | None"
    running: bool = True


#: The innermost comes first.
_OPEN: ContextVar[tuple[Block, ...]] = ContextVar("observers_blocks", default=())
_SIDE_TASK: ContextVar[SideTask | None] = ContextVar("observers_side_task", default=None)


def enter(block: Block) -> None:
    _OPEN.set((block, *_OPEN.get()))


def leave(start: Event) -> None:
    """End the block that began with `start`. In a generator, it need not be the innermost."""
    _OPEN.set(tuple(block for block in _OPEN.get() if block.start is not start))


def block_of(runtime: object, event: Event) -> Block | None:
    """Return the block that an event belongs to. One that names another session has none."""
    for block in _OPEN.get() if isinstance(event, Event) else ():
        if block.runtime is runtime and event.session_id in (None, block.start.session_id):
            return block
    return None


def inherit(event: Event, block: Block | None) -> Event:
    """Return the event with any ids that it lacks taken from the block."""
    if block is None:
        return event
    start = block.start
    return replace(
        event,
        session_id=start.session_id if event.session_id is None else event.session_id,
        host=start.host if event.host is None else event.host,
        project=start.project if event.project is None else event.project,
        turn_id=start.turn_id if event.turn_id is None else event.turn_id,
        agent_id=start.agent_id if event.agent_id is None else event.agent_id,
    )


def begin_side_task(start: Event) -> SideTask:
    task = SideTask(start, _running_side_task())
    _SIDE_TASK.set(task)
    return task


def in_side_task(event: Event) -> bool:
    """Say whether `event` comes from inside a tool call or a compaction of its own agent."""
    task = _running_side_task()
    return task is not None and _agent(task.start) == _agent(event)


def _running_side_task() -> SideTask | None:
    task = _SIDE_TASK.get()
    while task is not None and not task.running:
        task = task.outer
    return task


def _agent(event: Event) -> tuple[str | None, ...]:
    return event.session_id, event.turn_id, event.agent_id


def nested_emit(
    runtime: object, emit: Callable[[Event], None], tracker: Tracker
) -> Callable[[Event], None]:
    """Return an `emit` that gives events their block's ids, and shows them to `tracker`."""
    tracked = TRACKED | {BeforeIteration}

    def emit_nested(event: Event) -> None:
        block = None
        if _OPEN.get():
            block = block_of(runtime, event)
            event = inherit(event, block)
        if type(event) in tracked:
            if tracker.is_duplicate(event):
                return
            tracker.note(event)
            if block is not None and event.turn_id == block.start.turn_id:
                _count(event, block)
        emit(event)

    return emit_nested


def _count(event: Event, block: Block) -> None:
    progress, own = block.progress, event.agent_id == block.start.agent_id
    if type(event) is BeforeIteration and own:
        progress.iterations += 1
    elif type(event) is AfterModelCall:
        if own and event.status == "ok" and not in_side_task(event):
            progress.replies += 1
        given, output = _token_count(event.input_tokens), _token_count(event.output_tokens)
        if (given, output) != (None, None):
            progress.usage.append((given or 0, output or 0))


def _token_count(tokens: object) -> int | None:
    return tokens if type(tokens) is int else None
