"""One session as a conversation: its turns, each with its tool calls, edits, answer and cost."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from observers import events as e
from observers.events import Event
from observers.prices import Prices, Spending
from observers.spans.targets import target_in_words
from observers.util.values import as_text, rfc3339

ToolEvent = e.BeforeToolExecution | e.AfterToolExecution | e.ToolError
_CallKey = tuple[str | None, str | None, str]


class Call(msgspec.Struct, kw_only=True):
    tool_name: str
    target: str
    #: `None` until it has ended.
    status: str | None = None
    #: The name of the sub-agent that made it.
    agent: str | None = None


class Turn(msgspec.Struct, kw_only=True):
    timestamp: datetime
    origin: str = "user"
    prompt: str | None = None
    tool_calls: list[Call] = []
    files: list[str] = []
    response: str | None = None
    #: `None` until it has ended.
    status: str | None = None
    error: str | None = None
    spent: Spending = msgspec.field(default_factory=Spending)

    @property
    def only_ends_a_task(self) -> bool:
        """Whether it is the empty turn that we infer when work in the background ends."""
        has_work = self.tool_calls or self.files or self.response or self.spent.calls
        return self.origin == "agent" and self.status == "ok" and not has_work

    def to_dict(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self)
        fields["timestamp"] = rfc3339(self.timestamp)
        fields["tool_calls"] = msgspec.to_builtins(self.tool_calls)
        fields["files"] = list(dict.fromkeys(self.files))
        spent = fields.pop("spent")
        return {**fields, **spent.to_dict()}


def turns_of(events: Iterable[Event], prices: Prices, *, pruned: bool) -> list[Turn]:
    """Return the turns of a session, given its events in the order of time.

    If some were `pruned`, a turn whose start is missing may have cost more than it shows.
    """
    builder = _TurnBuilder(prices, pruned)
    for event in events:
        builder.add(event)
    for turn, end in builder.ends:
        # A turn's tokens repeat its model calls', so they count only where no call has any.
        if not turn.spent.counted:
            turn.spent.add_turn(end)
        turn.spent.partial |= end.partial
    return [turn for turn in builder.turns if not turn.only_ends_a_task]


class _TurnBuilder:
    def __init__(self, prices: Prices, pruned: bool) -> None:
        self._prices, self._pruned = prices, pruned
        self.turns: list[Turn] = []
        self.ends: list[tuple[Turn, e.AfterConversationTurn]] = []
        self._by_id: dict[str | None, Turn] = {}
        self._spent: defaultdict[str | None, Spending] = defaultdict(Spending)
        self._running: dict[_CallKey, Call] = {}
        #: The calls whose failure one event has reported so far, with that event's type.
        self._failed: dict[_CallKey, tuple[Call, type[Event]]] = {}
        self._agents: dict[str | None, str] = {}

    def add(self, event: Event) -> None:
        if event.agent_id and self.turns:  # A sub-agent may have a turn's id of its own.
            self._by_id.setdefault(event.turn_id, self.turns[-1])
        match event:
            case e.BeforeConversationTurn():
                self._set_prompt(self._new_turn(event), event)
            case e.AfterConversationTurn():
                self._end_turn(event)
            case e.BeforeToolExecution():
                self._start_call(event)
            case e.AfterToolExecution() | e.ToolError():
                self._end_call(event)
            case e.AfterFileEdit():
                self._turn_of(event).files.append(event.path)
            case e.AfterModelCall():
                # A request alone makes no turn: a compaction may have a turn's id of its own.
                turn = self._by_id.get(event.turn_id)
                spent = turn.spent if turn else self._spent[event.turn_id]
                spent.add_call(event, self._prices)
            case e.BeforeSubAgentExecution():
                self._agents[event.agent_id] = event.name

    def _new_turn(self, event: Event) -> Turn:
        turn = Turn(timestamp=event.timestamp, spent=self._spent.pop(event.turn_id, Spending()))
        turn.spent.partial |= self._pruned and not isinstance(event, e.BeforeConversationTurn)
        self._by_id[event.turn_id] = self._by_id[None] = turn
        self.turns.append(turn)
        return turn

    def _turn_of(self, event: Event) -> Turn:
        """An event that names no turn belongs to the latest. A turn's start may be missing."""
        return self._by_id.get(event.turn_id) or self._new_turn(event)

    def _set_prompt(
        self, turn: Turn, event: e.BeforeConversationTurn | e.AfterConversationTurn
    ) -> None:
        """The end's prompt also has what the user typed during the turn."""
        turn.origin = event.origin if event.origin == "agent" else turn.origin
        turn.prompt = None if turn.origin == "agent" else event.prompt or turn.prompt

    def _end_turn(self, end: e.AfterConversationTurn) -> None:
        turn = self._turn_of(end)
        if turn.status is not None:
            turn = self._new_turn(end)
        self._set_prompt(turn, end)
        turn.response = None if end.response is None else as_text(end.response)
        turn.status, turn.error = end.status, end.error
        self.ends.append((turn, end))

    def _start_call(self, event: e.BeforeToolExecution) -> None:
        self._failed.pop(_key(event), None)
        self._running[_key(event)] = self._new_call(event)

    def _end_call(self, end: e.AfterToolExecution | e.ToolError) -> None:
        """A failure may come as either of these events, or as both in either order."""
        key, status = _key(end), "error" if isinstance(end, e.ToolError) else end.status
        call, reported_by = self._failed.pop(key, (None, None))
        if call is None or status == "ok" or reported_by is type(end):
            call = self._running.pop(key, None) or self._new_call(end)
            if status != "ok":
                self._failed[key] = call, type(end)
        if call.status is None or isinstance(end, e.AfterToolExecution):
            call.status = status
        call.target = call.target or target_in_words(end.arguments, end.command, end.paths)

    def _new_call(self, event: ToolEvent) -> Call:
        agent = event.agent_id and self._agents.get(event.agent_id, "sub-agent")
        target = target_in_words(event.arguments, event.command, event.paths)
        call = Call(tool_name=event.tool_name, target=target, agent=agent)
        self._turn_of(event).tool_calls.append(call)
        return call


def _key(event: ToolEvent) -> _CallKey:
    return event.agent_id, event.call_id, event.tool_name
