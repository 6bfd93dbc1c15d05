"""Fills in `cost_usd` on the model calls and turns of a stream, and calls' `context_window`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from observers.events import AfterConversationTurn, AfterModelCall, Event
from observers.prices.cost import Prices
from observers.util import log

if TYPE_CHECKING:
    from observers.config import Price

# Some turns never end, and some calls come after their turn.
_MAX_TURNS = 10_000


class _Spent(msgspec.Struct):
    cost: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    partial: bool = False


class Meter:
    """One thread calls `price`, in the order of events. Any may replace `prices`.

    The `cost_usd` of `imported` events is another journal's estimate, and not the host's figure.
    """

    def __init__(self, overrides: "Mapping[str, Price]", *, imported: bool = False) -> None:
        self.prices = Prices(overrides)
        self._imported = imported
        self._turns: dict[tuple[str | None, str | None], _Spent] = {}
        self._once = log.Once()

    def price(self, event: Event) -> Event:
        """Return the event with its cost and its context window. What it has already is kept."""
        if type(event) is AfterModelCall:
            event = self._with_window(self._call(event))
            self._add_to_turn(event)
        elif type(event) is AfterConversationTurn:
            return self._turn(event)
        return event

    def forget(self) -> None:
        """Drop the open turns' totals, before a stream that may repeat events of the last one."""
        self._turns.clear()

    def _call(self, call: AfterModelCall) -> AfterModelCall:
        cost = self._cost(call)
        if call.cost_usd is None:
            return call if cost is None else replace(call, cost_usd=cost)
        # Reports work out `cost_usd` anew, and must not lose a figure that is better than theirs.
        kept = replace(call, host_cost_usd=call.cost_usd)
        if cost is None:
            return kept
        if self._imported or call.host_cost_usd is not None:
            return call
        return call if self._cost(kept) == cost else kept

    def _cost(self, call: AfterModelCall) -> float | None:
        try:
            cost = self.prices.of(call)
        except Exception as error:  # An error in the price list must not drop the event.
            self._once.warn(f"A model call could not be priced: {error!r}")
            return None
        return None if cost is None else round(cost, 10)

    def _with_window(self, call: AfterModelCall) -> AfterModelCall:
        if call.context_window is not None:
            return call
        try:
            window = self.prices.context_window(call)
        except Exception as error:
            self._once.warn(f"A model call could not be priced: {error!r}")
            return call
        return call if window is None else replace(call, context_window=window)

    def _add_to_turn(self, call: AfterModelCall) -> None:
        used = call.input_tokens or call.output_tokens
        if call.cost_usd is None and not used and call.status in ("error", "denied"):
            return  # A request that was refused is not charged for.
        key = call.session_id, call.turn_id
        if key not in self._turns and len(self._turns) >= _MAX_TURNS:
            del self._turns[next(iter(self._turns))]
        spent = self._turns.setdefault(key, _Spent())
        if spent.cost is not None:
            spent.cost = None if call.cost_usd is None else spent.cost + call.cost_usd
        spent.input_tokens += call.input_tokens or 0
        spent.output_tokens += call.output_tokens or 0
        spent.partial |= call.partial

    def _turn(self, turn: AfterConversationTurn) -> AfterConversationTurn:
        spent = self._turns.pop((turn.session_id, turn.turn_id), None)
        if spent is None or spent.cost is None or turn.cost_usd is not None:
            return turn
        given, output = turn.input_tokens or 0, turn.output_tokens or 0
        if given > spent.input_tokens or output > spent.output_tokens:
            return turn  # We missed some of its calls, as happens across a restart.
        return replace(turn, cost_usd=round(spent.cost, 10), partial=turn.partial or spent.partial)
