"""What a runtime remembers of its host's loop, to derive events and to show hooks a cost."""

from collections import OrderedDict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from observers.events import (
    AfterConversationTurn,
    AfterFileEdit,
    AfterModelCall,
    BeforeConversationTurn,
    Event,
    ModelSwitch,
    codec,
)
from observers.runtime.edits import FileEdits
from observers.runtime.switches import ModelSwitches

if TYPE_CHECKING:
    from observers.prices import Prices

#: The events that `Tracker.is_duplicate` and `Tracker.note` must see.
TRACKED = frozenset(
    {AfterFileEdit, ModelSwitch, BeforeConversationTurn, AfterModelCall, AfterConversationTurn}
)
# Some turns never end.
_MAX_TURNS = 10_000
_PRICED_FIELDS = ("cost_usd", "partial", "context_window")


class Tracker:
    """Shared by a runtime's blocks and its framework adapters, in any thread."""

    def __init__(self, has_hooks: Callable[[type[Event]], bool]) -> None:
        self.edits, self.switches = FileEdits(), ModelSwitches()
        self._has_hooks = has_hooks
        #: `check` asks about an event before its hooks run, and `emit` then asks again.
        self._accepted: deque[str] = deque(maxlen=64)
        #: The model calls of each open turn whose end has a hook.
        self._calls: OrderedDict[tuple[str, str], list[Event]] = OrderedDict()
        self._list_prices: Prices | None = None

    def is_duplicate(self, event: Event) -> bool:
        """Say whether the host is repeating an event that we have derived and emitted."""
        if not isinstance(event, AfterFileEdit | ModelSwitch):
            return False
        if event.inferred or event.event_id in self._accepted:
            return False
        if isinstance(event, AfterFileEdit):
            duplicate = self.edits.is_duplicate(event)
        else:
            duplicate = self.switches.is_duplicate(event)
        if not duplicate:
            self._accepted.append(event.event_id)
        return duplicate

    def note(self, event: Event) -> None:
        """Keep a turn's model calls, from which `priced_for_hooks` works out its cost."""
        turn = str(event.session_id), str(event.turn_id)
        if type(event) is BeforeConversationTurn and self._has_hooks(AfterConversationTurn):
            self._calls[turn] = []
            if len(self._calls) > _MAX_TURNS:
                self._calls.popitem(last=False)
        elif type(event) is AfterConversationTurn:
            self._calls.pop(turn, None)
        elif type(event) is AfterModelCall and turn in self._calls:
            self._calls.get(turn, []).append(_without_text(event))

    def priced_for_hooks(self, event: Event, prices: "Prices | None") -> Event:
        """Return the event with the cost that observers will see, if a hook is to see it."""
        if not isinstance(event, AfterModelCall | AfterConversationTurn):
            return event
        if not self._has_hooks(type(event)):
            return event
        from observers.prices import Meter

        meter = Meter({})
        self._list_prices = self._list_prices or meter.prices
        meter.prices = prices or self._list_prices
        if type(event) is AfterConversationTurn:
            for call in self._calls.get((str(event.session_id), str(event.turn_id)), ()):
                meter.price(_well_typed(call))
        priced = meter.price(_well_typed(_without_text(event)))
        return replace(event, **{name: getattr(priced, name) for name in _priced_fields(event)})


def without_price(decided: Event, event: Event, priced: Event) -> Event:
    """Undo `priced_for_hooks`, or the dispatcher would take our figures for the host's own."""
    if priced is event:
        return decided
    ours = (n for n in _priced_fields(event) if getattr(decided, n) is getattr(priced, n))
    return replace(decided, **{name: getattr(event, name) for name in ours})


def _priced_fields(event: Event) -> list[str]:
    return [name for name in _PRICED_FIELDS if hasattr(event, name)]


def _without_text(event: Any) -> Event:
    texts = {"messages": ()} if isinstance(event, AfterModelCall) else {"prompt": None}
    emptied: Event = replace(event, response=None, **texts)
    return emptied


def _well_typed(event: Event) -> Event:
    """Return the event as the dispatcher reads it. A host may give a count of any type."""
    return codec.decode(type(event), codec.encode_anyhow(event))
