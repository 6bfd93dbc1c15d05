"""Tokens and cost, by model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from observers import events
from observers.config import Price
from observers.prices import Prices, Tokens, tokens_of

#: The model of the tokens that only a turn has counted.
UNKNOWN_MODEL = "unknown"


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

    def to_dict(self) -> dict[str, Any]:
        """`cost_usd` is `None` unless it is all known. `known_cost_usd` is the part that is."""
        known = round(self.known_cost_usd, 10)
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "cost_usd": known if self.counted and not (self.unpriced or self.partial) else None,
            "known_cost_usd": known if self.counted > self.unpriced else None,
        }


class Usage:
    """Prices each request by itself, because a long one may cost more for each token."""

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._prices = Prices(overrides)
        self._models: defaultdict[str, Spending] = defaultdict(Spending)
        self._turns: defaultdict[str | None, Spending] = defaultdict(Spending)
        self.sessions: defaultdict[str | None, Spending] = defaultdict(Spending)
        self.total = Spending()

    def add_call(self, call: events.AfterModelCall) -> float | None:
        """Count a model call, and return its cost if that is known."""
        tokens, cost = tokens_of(call), self._prices.of(call)
        for spending in self._accounts(call.model, call.session_id):
            spending.add(tokens, cost)
            spending.partial |= call.partial
        return cost

    def add_turn(self, turn: events.AfterConversationTurn) -> None:
        tokens = Tokens.counted(turn.input_tokens, turn.output_tokens)
        self._turns[turn.session_id].add(tokens, None)
        if turn.partial:
            self.sessions[turn.session_id].partial = self.total.partial = True

    def finish(self) -> list[dict[str, Any]]:
        """Return a row for each model, the dearest first."""
        # A turn's tokens repeat its model calls', so they count only where no call had any.
        for session, turns in self._turns.items():
            if turns.counted and not self.sessions[session].counted:
                for spending in self._accounts(UNKNOWN_MODEL, session):
                    spending.add(Tokens(turns.input_tokens, turns.output_tokens), None, 0)
        ranked = sorted(self._models.items(), key=lambda row: (-row[1].known_cost_usd, row[0]))
        return [{"model": model, "calls": used.calls, **used.to_dict()} for model, used in ranked]

    def _accounts(self, model: str, session: str | None) -> Iterable[Spending]:
        return self._models[model], self.sessions[session], self.total
