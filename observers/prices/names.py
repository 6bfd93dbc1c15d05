"""The many ways in which hosts spell a model, turned into those that the price list knows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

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


class Spelling(NamedTuple):
    model: str
    provider: str | None
    factor: float = 1.0


def spellings(model: str, provider: str) -> Iterator[Spelling]:
    """Yield the ways to ask for a model, the most exact first."""
    if _WEIGHTS.fullmatch(model):
        return
    if bedrock := _BEDROCK.fullmatch(model.rpartition("/")[2]):  # An id, or an ARN that ends in it.
        if "us-gov" in model:
            yield Spelling(f"global.{bedrock[2]}", "aws", _GOV_CLOUD)
            yield Spelling(bedrock[2], "aws", _GOV_CLOUD)
        else:
            yield Spelling(bedrock[0], "aws")
        return
    if provider:
        yield Spelling(model, provider)
    if prefixed := _PREFIXED.fullmatch(model):  # anthropic/claude-..., openai:gpt-...
        yield Spelling(prefixed[2], prefixed[1])
    if resource := re.search(r"(?:^|/)models/(.+)", model):  # The name of a resource of Google's.
        yield Spelling(resource[1], "google")
    yield Spelling(model, None)
    if (dashed := _dashed(model)) != model:
        yield Spelling(dashed, None)


def _dashed(model: str) -> str:
    """GitHub writes `claude-opus-5.6` where Anthropic has `claude-opus-5-6`."""
    return model.replace(".", "-") if model.startswith("claude-") else model


def plain(model: str) -> Spelling:
    """Return the maker's name for a model, without provider or date, and a reseller's markup."""
    if bedrock := _BEDROCK.fullmatch(model.rpartition("/")[2]):
        name = re.sub(r"^\w+\.|(?:-\d{8})?(?:-v\d+(?::\d+)?)?$", "", bedrock[2])
        markup = _GOV_CLOUD if "us-gov" in model else 1.0 if bedrock[1] == "global" else _REGIONAL
        return Spelling(name, "aws", markup)
    return Spelling(_dashed(re.sub(r"^[\w-]+[/:]|[-@]\d{8}$|@default$", "", model)), None)
