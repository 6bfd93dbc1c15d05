"""The price list: that of genai-prices, with its gaps filled from `gaps.toml`.

genai-prices takes a third of a millisecond for a request, which would be most of a large report.
Cost is linear between the sizes at which its rates change, so we cache the rates.
"""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from genai_prices import Usage, calc_price
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from observers.config import Price
from observers.prices.rates import FREE, Rates

# AWS GovCloud costs a fifth more than the global price:
# https://github.com/BerriAI/litellm/pull/28573
_GOV_CLOUD = 1.2
# Every recent Claude model in the price list costs a tenth more in a region than globally.
_REGIONAL = 1.1
_MAKERS = "anthropic|amazon|cohere|deepseek|google|meta|mistral|nvidia|openai|qwen|writer|xai"
_BEDROCK = re.compile(rf"(?:([\w-]+)\.)?((?:{_MAKERS})\.[a-z].+)")
_PREFIXED = re.compile(r"([\w.-]+)[/:](.+)")
# As in `deepseek-r1:8b`. Someone runs these weights, at a price that is not their maker's.
_WEIGHTS = re.compile(r".+:(?:latest|[\d.x]+[bm](?:-.+)?)")
_VARIANT = re.compile(r"(.+)[-:](free|flex|fast|priority|batch)")
_WORD = re.compile("[a-z]+")
#: Words after a model's name that say which release it is, and those that say how it is run.
_RELEASE_WORDS = frozenset(
    {"v", "latest", "default", "preview", "exp", "customtools", "instruct", "it"}
)
_MODE_WORDS = frozenset({"think", "thinking", "minimal", "low", "medium", "high", "xhigh"})


class _LongContext(msgspec.Struct):
    """What the prices of a request with more than `above` input tokens are multiplied by."""

    models: list[str]
    above: int
    input: float
    cache_read: float
    output: float
    before: date = date.max

    def applied_to(self, rates: Rates) -> Rates:
        return rates.times(self.input)._replace(
            cache_read=rates.cache_read * self.cache_read, output=rates.output * self.output
        )


class _Gaps(msgspec.Struct):
    models: dict[str, Price]
    tiers: dict[str, dict[str, float]]
    regions: dict[str, float]
    long_context: list[_LongContext]
    context_windows: dict[str, int]
    aliases: dict[str, list[tuple[date, str]]]


_GAPS = msgspec.toml.decode(Path(__file__).with_name("gaps.toml").read_bytes(), type=_Gaps)
_LONG_CONTEXT = {model: entry for entry in _GAPS.long_context for model in entry.models}


class Tariff(NamedTuple):
    """The input sizes above which the rates change, and the rates before and after each."""

    starts: list[int]
    rates: list[Rates]
    #: Whether these are the prices of a similar name, or of another provider.
    is_loose: bool
    context_window: int | None = None


def tariffs(
    model: str, provider: str, tier: str, region: str | None, *, is_loose: bool = False
) -> Callable[[datetime], Tariff | None]:
    """Return a function that gives a model's tariff at a time, or `None` if it has no price."""
    name, reseller, markup = _canonical_name(model)
    if name in _GAPS.aliases:
        eras = [(day, tariffs(real, provider, tier, region)) for day, real in _GAPS.aliases[name]]
        return lambda at: next(find for day, find in reversed(eras) if day <= at.date())(at)
    regional = _GAPS.regions.get(region or "", 1.0)
    for spelling in _spellings(model, provider):
        try:
            found = calc_price(Usage(input_tokens=0), spelling.model, provider_id=spelling.provider)
        except LookupError:
            continue
        extra = _extra_words(spelling.model, found.model)
        if extra <= _MODE_WORDS:
            seller = found.provider.id
            is_seller = reseller or provider in ("", seller, seller.replace("-", ""))
            factor = spelling.factor * (regional if seller == "anthropic" else 1)
            return _Listed(found.model, tier, factor, is_loose or bool(extra) or not is_seller).at
    tiered, variant = _tier_factor(name, tier), _VARIANT.fullmatch(model)
    tariff = None
    if name in _GAPS.models and tiered is not None:
        rates = Rates.given(_GAPS.models[name]).times(tiered * (markup if reseller else regional))
        tariff = Tariff([], [rates], is_loose or bool(provider))
    elif variant and variant[2] == "free":
        tariff = Tariff([], [FREE], is_loose=True)
    elif variant:
        return tariffs(variant[1], provider, tier or variant[2], region, is_loose=True)
    elif re.fullmatch(r"gemini-[\d.]+-(?:pro|flash)", name):
        return tariffs(f"{name}-preview", provider, tier, region, is_loose=True)
    return lambda _: tariff


def _extra_words(name: str, entry: ModelInfo) -> set[str]:
    """Return the words of a name that the list's entry does not account for.

    The list matches many names by their start, and so takes `x-lite` or `x-fast` for `x`.
    """
    if re.search(r"\bft\b", name):  # The name of a fine-tuned model ends in its owner's words.
        return set()
    known = set(_WORD.findall(f"{entry.id} {entry.match}".lower()))
    after_prefix = dropwhile(lambda word: word not in known, _WORD.findall(name))
    return set(after_prefix) - known - _RELEASE_WORDS


def _tier_factor(model: str, tier: str) -> float | None:
    return _GAPS.tiers.get(model, {}).get(tier) if tier else 1.0


class _Listed:
    """A model of genai-prices, in one tier."""

    def __init__(self, model: ModelInfo, tier: str, factor: float, is_loose: bool) -> None:
        self._model, self._tier, self._factor, self._is_loose = model, tier, factor, is_loose
        self._long = _LONG_CONTEXT.get(model.id)
        self._known: dict[tuple[int, date | None], Tariff | None] = {}
        self._rates: dict[tuple[str, int], Rates] = {}

    def at(self, moment: datetime) -> Tariff | None:
        # The model holds `ordinary`, so its id is stable. Other prices may change on any day.
        ordinary = self._model.get_prices(moment)
        key = id(ordinary), moment.date() if self._tier or self._long else None
        if key not in self._known:
            self._known[key] = self._tariff(ordinary, moment)
        return self._known[key]

    def _tariff(self, ordinary: ModelPrice, moment: datetime) -> Tariff | None:
        context = dict.fromkeys(("service_tier", "speed", "processing"), self._tier)
        prices = self._model.get_prices(moment, context)
        is_listed = vars(prices) != vars(ordinary)
        factor = 1.0 if is_listed else _tier_factor(self._model.id, self._tier)
        if factor is None:
            return None
        by_size = (price for price in vars(prices).values() if isinstance(price, TieredPrices))
        starts = sorted({step.start for price in by_size for step in price.tiers})
        rates = [self._rates_at(prices, n + 1).times(factor * self._factor) for n in (0, *starts)]
        if self._long and not starts and moment.date() < self._long.before:
            starts, rates = [self._long.above], [rates[0], self._long.applied_to(rates[0])]
        window = self._model.context_window or _GAPS.context_windows.get(self._model.id)
        return Tariff(starts, rates, self._is_loose, window)

    def _rates_at(self, prices: ModelPrice, size: int) -> Rates:
        key = repr(vars(prices)), size
        if key not in self._rates:
            self._rates[key] = _rates(prices, size)
        return self._rates[key]


def _rates(prices: ModelPrice, size: int) -> Rates:
    def total(input_tokens: int = size + 1, output_tokens: int = 0, **more: int) -> float:
        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, **more)
        return float(prices.calc_price(usage)["total_price"] - base)

    base = prices.calc_price(Usage(input_tokens=size, output_tokens=0))["total_price"]
    each = total()
    stated = vars(prices)
    return Rates(
        input=each,
        output=total(size, 1),
        cache_read=total(cache_read_tokens=1),
        cache_write=total(cache_write_tokens=1),
        # Anthropic's rule, for the resellers whose entries leave it out.
        cache_write_1h=total(cache_write_tokens=1, cache_write_1h_tokens=1)
        if stated.get("cache_write_1h_mtok")
        else 2 * each,
        web_search=total(size, web_searches=1) if stated.get("web_searches_kcount") else None,
        request=round(float(base) - each * size, 12),
    )


class _Spelling(NamedTuple):
    model: str
    provider: str | None
    factor: float = 1.0


def _spellings(model: str, provider: str) -> Iterator[_Spelling]:
    """Yield the names under which the price list may have a model, the most exact first."""
    if _WEIGHTS.fullmatch(model):
        return
    if bedrock := _BEDROCK.fullmatch(model.rpartition("/")[2]):  # An id, or an ARN that ends in it.
        if "us-gov" in model:
            yield _Spelling(f"global.{bedrock[2]}", "aws", _GOV_CLOUD)
            yield _Spelling(bedrock[2], "aws", _GOV_CLOUD)
        else:
            yield _Spelling(bedrock[0], "aws")
        return
    if provider:
        yield _Spelling(model, provider)
    if prefixed := _PREFIXED.fullmatch(model):  # anthropic/claude-..., openai:gpt-...
        yield _Spelling(prefixed[2], prefixed[1])
    if resource := re.search(r"(?:^|/)models/(.+)", model):  # The name of a resource of Google's.
        yield _Spelling(resource[1], "google")
    yield _Spelling(model, None)
    dashed = _dashed(model)
    if dashed != model:
        yield _Spelling(dashed, None)


def _dashed(model: str) -> str:
    """GitHub writes `claude-opus-5.6` where Anthropic has `claude-opus-5-6`."""
    return model.replace(".", "-") if model.startswith("claude-") else model


def _canonical_name(model: str) -> _Spelling:
    """Return the maker's name for a model, without provider or date, and a reseller's markup."""
    if bedrock := _BEDROCK.fullmatch(model.rpartition("/")[2]):
        name = re.sub(r"^\w+\.|(?:-\d{8})?(?:-v\d+(?::\d+)?)?$", "", bedrock[2])
        markup = _GOV_CLOUD if "us-gov" in model else 1.0 if bedrock[1] == "global" else _REGIONAL
        return _Spelling(name, "aws", markup)
    return _Spelling(_dashed(re.sub(r"^[\w-]+[/:]|[-@]\d{8}$|@default$", "", model)), None)
