"""Tokens and cost by day, project, user and the like, from the usage that outlives pruning."""

import zlib
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from observers import prices
from observers.config import Config
from observers.events import AfterModelCall
from observers.journal import lasting
from observers.journal.lasting import By, Pricing, Spent
from observers.journal.reader import Query
from observers.util import files

_IN_TIME = ("day", "week", "month")


class _Group(msgspec.Struct):
    calls: int = 0
    input: int = 0
    output: int = 0
    cost: float | None = None
    whole: bool = True

    def add(self, calls: int, spent: Spent) -> None:
        self.calls += calls
        self.input += spent.input or 0
        self.output += spent.output or 0
        self.whole = self.whole and bool(spent.whole)
        if spent.cost is not None:
            self.cost = (self.cost or 0.0) + spent.cost

    def to_dict(self) -> dict[str, Any]:
        known = None if self.cost is None else round(self.cost, 10)
        return {
            "model_calls": self.calls,
            "input_tokens": self.input,
            "output_tokens": self.output,
            "cost_usd": known if self.whole else None,
            "known_cost_usd": known,
        }


def groups(
    journal: Path, config: Config, query: Query, by: By
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return a row for each key, in order of time or else the dearest first, and their total."""
    found: defaultdict[str | None, _Group] = defaultdict(_Group)
    total = _Group()
    for key, calls, spent in lasting.spending(journal, query, by, pricing(config)):
        found[key].add(calls, spent)
        total.add(calls, spent)
    keys = sorted(found, key=lambda key: key or "")
    if by not in _IN_TIME:
        keys.sort(key=lambda key: -(found[key].cost or 0))
    return [{"key": key, **found[key].to_dict()} for key in keys], total.to_dict()


def pricing(config: Config) -> Pricing:
    """Return today's prices. The price list, which is slow to load, is not loaded for this."""
    today = prices.Prices(config.prices)

    def of(call: AfterModelCall) -> Spent:
        tokens = prices.tokens_of(call)
        return spent_on(call, tokens, today.of(call, tokens))

    listed = find_spec("genai_prices")
    assert listed is not None
    sources = [path for path in sorted(Path(prices.__file__).parent.iterdir()) if path.is_file()]
    stamps = files.code_stamp([*sources, Path(str(listed.origin))])
    return Pricing(of, zlib.crc32(repr((config.prices, stamps)).encode()))


def spent_on(call: AfterModelCall, tokens: prices.Tokens | None, cost: float | None) -> Spent:
    """Return what a call used. `cost` is rounded as `cost_usd` is, so either may be given."""
    cost = cost and round(cost, 10)
    whole = not call.partial and (cost is not None or tokens is None)
    return Spent(tokens and tokens.input, tokens and tokens.output, cost, whole)
