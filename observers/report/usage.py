"""Tokens and cost, by model."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from observers import events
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


class Usage(msgspec.Struct):
    """One session's. Each request is priced by itself, as a long one may cost more for a token."""

    models: dict[str, Spending] = {}
    turns: Spending = msgspec.field(default_factory=Spending)

    def add_call(self, call: events.AfterModelCall, prices: Prices) -> float | None:
        """Count a model call, and return its cost if that is known."""
        cost = prices.of(call, tokens := tokens_of(call))
        if (spending := self.models.get(call.model)) is None:
            spending = self.models[call.model] = Spending()
        spending.add(tokens, cost)
        spending.partial |= call.partial
        return cost

    def add_turn(self, turn: events.AfterConversationTurn) -> None:
        if turn.input_tokens is not None or turn.output_tokens is not None:
            self.turns.add(Tokens.counted(turn.input_tokens, turn.output_tokens), None, 0)
        self.turns.partial |= turn.partial

    def accounts(self) -> list[tuple[str, Spending]]:
        """Return what each model used. A turn's tokens count only where no call had any."""
        found, turns = list(self.models.items()), self.turns
        if turns.counted and not any(used.counted for _, used in found):
            found.append((UNKNOWN_MODEL, unknown := Spending()))
            unknown.add(Tokens(turns.input_tokens, turns.output_tokens), None, 0)
        return found


def total_of(sessions: Iterable[Usage]) -> Spending:
    total = Spending()
    for usage in sessions:
        total.partial |= usage.turns.partial
        for _, used in usage.accounts():
            total.merge(used)
    return total


def by_model(sessions: Iterable[Usage]) -> list[dict[str, Any]]:
    """Return a row for each model, the dearest first."""
    models: defaultdict[str, Spending] = defaultdict(Spending)
    for usage in sessions:
        for model, used in usage.accounts():
            models[model].merge(used)
    ranked = sorted(models.items(), key=lambda row: (-row[1].known_cost_usd, row[0]))
    return [{"model": model, "calls": used.calls, **used.to_dict()} for model, used in ranked]
