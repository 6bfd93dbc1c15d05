"""The session or turn that the running code is inside, whose ids its events inherit."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from msgspec.structs import replace

from observers.events import AfterModelCall, Event

_INHERITED = ("session_id", "host", "project", "turn_id", "agent_id")


class Block(NamedTuple):
    """An open `with` block of a session or a turn."""

    runtime: object
    start: Event
    outer: "Block | None"
    #: For a turn, the input and output tokens of each of its model calls so far.
    usage: list[tuple[int, int]] | None


INNERMOST: ContextVar[Block | None] = ContextVar("observers_block", default=None)


def block_of(runtime: object, event: Event) -> Block | None:
    """Return the block that an event belongs to. One that names another session has none."""
    block = INNERMOST.get()
    while block is not None and isinstance(event, Event):
        if block.runtime is runtime and event.session_id in (None, block.start.session_id):
            return block
        block = block.outer
    return None


def inherit(event: Event, block: Block | None) -> Event:
    """Return the event with the block's ids in the place of those that it lacks."""
    if block is None:
        return event
    lacking = (name for name in _INHERITED if getattr(event, name) is None)
    return replace(event, **{name: getattr(block.start, name) for name in lacking})


class NestedEmit:
    """An `emit` that gives events their block's ids, and counts a turn's tokens."""

    def __init__(self, runtime: object, emit: Callable[[Event], None]) -> None:
        self._runtime, self._emit = runtime, emit

    def __call__(self, event: Event) -> None:
        block = block_of(self._runtime, event)
        event = inherit(event, block)
        if block and block.usage is not None and type(event) is AfterModelCall:
            given, output = event.input_tokens, event.output_tokens or 0
            if type(given) is int and type(output) is int and event.turn_id == block.start.turn_id:
                block.usage.append((given, output))
        self._emit(event)
