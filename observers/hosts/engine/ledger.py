"""What a host's own total has beyond the requests that its transcripts show."""

from observers.events.meaning import base_model
from observers.hosts.engine.facts import Inherited, Ledger, Total, Usage

COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "web_searches",
)
_LATEST = 128


def note(ledger: Ledger, usage: Usage) -> None:
    """Count a request, in place of an earlier row of the same."""
    ledger.latest[usage.call_id] = (_model(usage), _counts(usage))
    if len(ledger.latest) > _LATEST:
        _fold(ledger, next(iter(ledger.latest)))


def inherit(ledger: Ledger, inherited: Inherited) -> None:
    """Forget the requests so far, which were copies, and go on from another session's total."""
    ledger.known, ledger.latest, ledger.costs = None, {}, {}
    if inherited.total:
        settle(ledger, inherited.total)


def settle(ledger: Ledger, total: Total) -> list[Usage]:
    """Return what `total` has beyond the last total and the requests since, for each model."""
    for call_id in list(ledger.latest):
        _fold(ledger, call_id)
    known, costs_before = ledger.known, ledger.costs
    ledger.known, ledger.costs = {}, {}
    for usage in total.models:
        _add(ledger.known, _model(usage), _counts(usage))
        ledger.costs[_model(usage)] = ledger.costs.get(_model(usage), 0) + (
            usage.host_cost_usd or 0
        )
    if known is None:
        return []
    # Behind a gateway, answers may name a model otherwise than the total does.
    unplaced = [
        sum(counts[place] for model, counts in known.items() if model not in ledger.known)
        for place in range(len(COUNTS))
    ]
    remainders = []
    for model, counts in sorted(ledger.known.items(), key=lambda item: item[1], reverse=True):
        beyond = _less(counts, known.get(model, [0] * len(COUNTS)))
        rest, unplaced = _less(beyond, unplaced), _less(unplaced, beyond)
        if not any(rest):
            continue
        call_id = f"{total.session_id}:{model}:{counts[0]}:{counts[1]}"
        usage = Usage(call_id=call_id, model=model, inferred=True)
        for name, count in zip(COUNTS, rest, strict=True):
            setattr(usage, name, count)
        usage.input_tokens = max(rest[0], rest[2] + rest[3])
        usage.cache_write_1h_tokens = min(rest[3], rest[4])
        if rest == beyond and (model in costs_before or model not in known):
            usage.host_cost_usd = max(0, ledger.costs[model] - costs_before.get(model, 0)) or None
        remainders.append(usage)
    return remainders


def _fold(ledger: Ledger, call_id: str) -> None:
    model, counts = ledger.latest.pop(call_id)
    ledger.costs.pop(model, None)
    if ledger.known is not None:
        _add(ledger.known, model, counts)


def _add(sums: dict[str, list[int]], model: str, counts: list[int]) -> None:
    before = sums.get(model, [0] * len(COUNTS))
    sums[model] = [a + b for a, b in zip(before, counts, strict=True)]


def _less(counts: list[int], others: list[int]) -> list[int]:
    return [max(0, a - b) for a, b in zip(counts, others, strict=True)]


def _counts(usage: Usage) -> list[int]:
    return [getattr(usage, name) or 0 for name in COUNTS]


def _model(usage: Usage) -> str:
    return base_model(usage.model or "unknown")
