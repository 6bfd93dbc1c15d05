"""The many ways in which hosts spell a model, turned into those that the price list knows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# AWS GovCloud costs a fifth more than the global price:
# https://github.com/BerriAI/litellm/pull/28573
_GOV_CLOUD = 1.2
_BEDROCK = re.compile(r"(?:([\w-]+)\.)?((?:anthropic|amazon|meta|mistral|openai)\.[a-z].+)")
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


def plain(model: str) -> str:
    """Return a model's name without its provider or its date."""
    return re.sub(r"^[\w-]+[/:]|[-@]\d{8}$", "", model)
