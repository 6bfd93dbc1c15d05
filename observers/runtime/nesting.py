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
    #: For a turn, the input and output tokens of each of its model calls so far.
    usage: list[tuple[int, int]] | None


#: The innermost comes first.
_OPEN: ContextVar[tuple[Block, ...]] = ContextVar("observers_blocks", default=())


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
            given, output = _count(event.input_tokens), _count(event.output_tokens)
            if (given, output) != (None, None) and event.turn_id == block.start.turn_id:
                block.usage.append((given or 0, output or 0))
        self._emit(event)


def _count(tokens: object) -> int | None:
    return tokens if type(tokens) is int else None
