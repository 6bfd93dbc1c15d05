"""What one request cost: by the user's prices, or else by those that come with genai-prices."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from observers.config import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


class Tokens(NamedTuple):
    """`input` includes the cached ones."""

    input: int
    output: int
    cache_read: int
    cache_write: int


class _Rates(NamedTuple):
    """US dollars for one token, and for one request."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    request: float = 0.0

    def cost(self, tokens: Tokens) -> float:
        fresh = tokens.input - tokens.cache_read - tokens.cache_write
        return (
            self.request
            + self.input * fresh
            + self.output * tokens.output
            + self.cache_read * tokens.cache_read
            + self.cache_write * tokens.cache_write
        )


class Prices:
    """genai-prices takes a third of a millisecond for a request, which is most of a large report.

    Within one tier of one price list, cost is linear. So we ask it for the rates, once.
    """

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {name.lower(): _given(price) for name, price in overrides.items()}
        self._models: dict[tuple[str, str | None], _Rates | ModelInfo | None] = {}
        #: By the identity of a price list, which its model keeps alive.
        self._tiers: dict[int, tuple[list[int], list[_Rates]]] = {}

    def cost(self, model: str, provider: str | None, tokens: Tokens, at: datetime) -> float | None:
        """Return US dollars at the prices of that time, or `None` for an unknown model."""
        if (model, provider) not in self._models:
            own = self._overrides.get(model.lower())
            own = own or self._overrides.get(model.lower().partition("[")[0])
            self._models[model, provider] = own or _look_up(model, provider)
        found = self._models[model, provider]
        if found is None or isinstance(found, _Rates):
            return found and found.cost(tokens)
        prices = found.get_prices(at)
        if id(prices) not in self._tiers:
            self._tiers[id(prices)] = _tiers_of(prices)
        starts, rates = self._tiers[id(prices)]
        return rates[bisect_left(starts, tokens.input)].cost(tokens)


def _given(price: Price) -> _Rates:
    rates = (price.input, price.output, price.cache_read, price.cache_write)
    return _Rates(*((price.input if rate is None else rate) / 1e6 for rate in rates))


def _look_up(model: str, provider: str | None) -> "ModelInfo | None":
    from genai_prices import Usage, calc_price

    for name, provider_id in _spellings(model[:200], provider):
        try:
            return calc_price(Usage(input_tokens=0), name, provider_id=provider_id).model
        except LookupError:
            continue
    return None


def _spellings(model: str, provider: str | None) -> Iterator[tuple[str, str | None]]:
    """Yield the ways to ask for a model, the most exact first."""
    if provider:
        yield model, provider
    if prefixed := re.fullmatch(r"([\w-]+)[/:](.+)", model):  # anthropic/claude-..., openai:gpt-...
        yield prefixed[2], prefixed[1]
    if re.match(r"(?:\w+\.)?(?:anthropic|amazon)\.", model):  # An id of Amazon Bedrock.
        yield model, "aws"
    yield model, None


def _tiers_of(prices: "ModelPrice") -> tuple[list[int], list[_Rates]]:
    """Return the input sizes above which the rates change, and the rates of each tier."""
    from genai_prices.types import TieredPrices

    tiered = (price for price in vars(prices).values() if isinstance(price, TieredPrices))
    starts = sorted({tier.start for price in tiered for tier in price.tiers})
    return starts, [_rates_at(prices, size + 1) for size in (0, *starts)]


def _rates_at(prices: "ModelPrice", size: int) -> _Rates:
    from genai_prices import Usage

    def cost(more: int = 0, output: int = 0, read: int = 0, write: int = 0) -> float:
        usage = Usage(
            input_tokens=size + more,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=write,
        )
        return float(prices.calc_price(usage)["total_price"] - base)

    base = prices.calc_price(Usage(input_tokens=size, output_tokens=0))["total_price"]
    each = cost(more=1)
    fee = round(float(base) - each * size, 12)
    return _Rates(each, cost(output=1), cost(more=1, read=1), cost(more=1, write=1), fee)
