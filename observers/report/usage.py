"""Tokens and cost, by model."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from observers import events
from observers.prices import Prices, Spending, Tokens

#: The model of the tokens that only a turn has counted.
UNKNOWN_MODEL = "unknown"


class SessionUsage(msgspec.Struct):
    """One session's. Each request is priced by itself, as a long one may cost more for a token."""

    models: dict[str, Spending] = {}
    turns: Spending = msgspec.field(default_factory=Spending)

    def add_call(self, call: events.AfterModelCall, prices: Prices) -> float | None:
        """Count a model call, and return its cost if that is known."""
        if (spending := self.models.get(call.model)) is None:
            spending = self.models[call.model] = Spending()
        return spending.add_call(call, prices)

    def add_turn(self, turn: events.AfterConversationTurn) -> None:
        self.turns.add_turn(turn)

    def accounts(self) -> list[tuple[str, Spending]]:
        """Return what each model used. A turn's tokens count only where no call had any."""
        found, turns = list(self.models.items()), self.turns
        if turns.counted and not any(used.counted for _, used in found):
            found.append((UNKNOWN_MODEL, unknown := Spending()))
            unknown.add(Tokens(turns.input_tokens, turns.output_tokens), None, 0)
        return found


def total_of(sessions: Iterable[SessionUsage]) -> Spending:
    total = Spending()
    for usage in sessions:
        total.partial |= usage.turns.partial
        for _, used in usage.accounts():
            total.merge(used)
    return total


def by_model(sessions: Iterable[SessionUsage]) -> list[dict[str, Any]]:
    """Return a row for each model, the dearest first."""
    models: defaultdict[str, Spending] = defaultdict(Spending)
    for usage in sessions:
        for model, used in usage.accounts():
            models[model].merge(used)
    ranked = sorted(models.items(), key=lambda row: (-row[1].known_cost_usd, row[0]))
    return [{"model": model, "calls": used.calls, **used.to_dict()} for model, used in ranked]
