"""Count the tokens that are in Claude Code's own total, but in no request of its transcripts."""

from collections.abc import Iterator
from operator import attrgetter

import msgspec

from observers.events.meaning import base_model
from observers.hosts.engine.facts import Cursor, Exited, Forked, RelayedUsage, Usage
from observers.hosts.engine.transcript import Dated

COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "web_searches",
)
_read_counts = attrgetter(*COUNTS)
_MAX_LATEST = 128


class Total(Exited):
    """Claude Code's own count for each model, from the session's start to its process's exit."""

    session_id: str
    models: list[Usage]


class Inherited(Forked):
    """The next `Total` includes the parent's `total`, which is `None` if it is unknown."""

    total: Total | None


class Ledger(msgspec.Struct, omit_defaults=True):
    """What the session's next `Total` is compared with. Counts are in the order of `COUNTS`."""

    #: By model, the last total plus the requests since. `None` if the last total is unknown.
    known: dict[str, list[int]] | None = {}
    #: The latest requests, each with its model. They are not summed yet, as they may come again.
    latest: dict[str, tuple[str, list[int]]] = {}
    #: By model, the cost in the last total, until another request of that model is seen.
    costs: dict[str, float] = {}


def reconcile(main: Cursor, facts: Iterator[Dated]) -> Iterator[Dated]:
    """Yield `facts`, with a `Usage` before each `Total` for the tokens that no request had.

    A relayed request is left out if it adds nothing to an earlier row.
    """
    # From a checkpoint, the cursor's memory has the ledger as plain data.
    ledger = main.memory["ledger"] = msgspec.convert(main.memory.get("ledger", {}), Ledger)
    for dated in facts:
        at, _, fact = dated
        if isinstance(fact, Usage):
            if type(fact) is RelayedUsage and _is_known(ledger, fact):
                continue
            _note_request(ledger, fact)
        elif isinstance(fact, Inherited):
            _inherit(ledger, fact)
        elif isinstance(fact, Total):
            for remainder in _apply_total(ledger, fact):
                remainder.at = at
                yield at, None, remainder
        yield dated


def _is_known(ledger: Ledger, usage: Usage) -> bool:
    earlier = ledger.latest.get(usage.call_id)
    return earlier is not None and not any(_subtract(_counts(usage), earlier[1]))


def _note_request(ledger: Ledger, usage: Usage) -> None:
    """Count a request. It replaces any earlier row of the same request."""
    ledger.latest[usage.call_id] = (_model(usage), _counts(usage))
    if len(ledger.latest) > _MAX_LATEST:
        _fold(ledger, next(iter(ledger.latest)))


def _inherit(ledger: Ledger, inherited: Inherited) -> None:
    """Forget the requests so far, which were copies, and continue from the parent's total."""
    ledger.known, ledger.latest, ledger.costs = None, {}, {}
    if inherited.total:
        _apply_total(ledger, inherited.total)


def _apply_total(ledger: Ledger, total: Total) -> list[Usage]:
    """Make `total` the known count, and return by how much it exceeds the old one, by model."""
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
    # Behind a gateway, answers and the total may have different names for a model.
    unmatched = [
        sum(counts[index] for model, counts in known.items() if model not in ledger.known)
        for index in range(len(COUNTS))
    ]
    remainders = []
    for model, counts in sorted(ledger.known.items(), key=lambda item: item[1], reverse=True):
        excess = _subtract(counts, known.get(model, [0] * len(COUNTS)))
        rest, unmatched = _subtract(excess, unmatched), _subtract(unmatched, excess)
        if not any(rest):
            continue
        call_id = f"{total.session_id}:{model}:{counts[0]}:{counts[1]}"
        usage = Usage(call_id=call_id, model=model, inferred=True)
        for name, count in zip(COUNTS, rest, strict=True):
            setattr(usage, name, count)
        usage.input_tokens = max(rest[0], rest[2] + rest[3])
        usage.cache_write_1h_tokens = min(rest[3], rest[4])
        if rest == excess and (model in costs_before or model not in known):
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


def _subtract(counts: list[int], others: list[int]) -> list[int]:
    return [max(0, a - b) for a, b in zip(counts, others, strict=True)]


def _counts(usage: Usage) -> list[int]:
    return [count or 0 for count in _read_counts(usage)]


def _model(usage: Usage) -> str:
    return base_model(usage.model or "unknown")
