"""Adding up tokens and cost. `status`, `report` and `report --by` all sum with `Spending`."""

from typing import Any

import msgspec

from observers.events import AfterConversationTurn, AfterModelCall
from observers.prices.cost import Prices
from observers.prices.rates import Tokens, tokens_of


class Spending(msgspec.Struct):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    known_cost_usd: float = 0.0
    #: How many calls said what they used or cost, and how many of those have no price.
    counted: int = 0
    unpriced: int = 0
    #: Whether a call or a turn said that more was used than it shows.
    partial: bool = False

    @property
    def is_whole(self) -> bool:
        return not (self.unpriced or self.partial)

    @property
    def known_cost(self) -> float | None:
        """The part of the cost that is known, or `None` if no part is."""
        return round(self.known_cost_usd, 10) if self.counted > self.unpriced else None

    @property
    def cost(self) -> float | None:
        """The cost, or `None` unless it is all known."""
        return self.known_cost if self.is_whole else None

    def add_call(self, call: AfterModelCall, prices: Prices) -> float | None:
        """Count a model call at today's prices, and return its cost if that is known."""
        tokens = tokens_of(call)
        cost = prices.of(call, tokens)
        self.add(tokens, cost)
        self.partial |= call.partial
        return cost

    def add_turn(self, turn: AfterConversationTurn) -> None:
        """Count a turn's own tokens. They name no model, so they have no price."""
        self.add(Tokens.counted(turn.input_tokens, turn.output_tokens), None, calls=0)
        self.partial |= turn.partial

    def add(self, tokens: Tokens | None, cost: float | None, calls: int = 1) -> None:
        self.calls += calls
        if tokens is not None or cost is not None:
            self.counted += 1
            self.unpriced += cost is None
            self.known_cost_usd += cost or 0.0
        if tokens is not None:
            self.input_tokens += tokens.input
            self.output_tokens += tokens.output
            self.cache_read_tokens += tokens.cache_read
            self.cache_write_tokens += tokens.cache_write

    def merge(self, other: "Spending") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cache_read_tokens += other.cache_read_tokens
        self.cache_write_tokens += other.cache_write_tokens
        self.known_cost_usd += other.known_cost_usd
        self.counted += other.counted
        self.unpriced += other.unpriced
        self.partial |= other.partial

    def to_dict(self) -> dict[str, Any]:
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "cost_usd": self.cost,
            "known_cost_usd": self.known_cost,
        }
