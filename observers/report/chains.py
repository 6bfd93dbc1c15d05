"""Error chains, without the duplicates that several processes record for one chain."""

from datetime import datetime
from typing import Any

import msgspec

from observers.events import Event
from observers.journal.content import WITHHELD
from observers.journal.entries import Record


class ErrorChain(msgspec.Struct, kw_only=True):
    chain_id: str
    outcome: str
    tool: str | None = None
    target: str | None = None
    error: str | None = None
    errors: int = 1
    attempts: int = 0
    attempt_ids: list[str] = []
    resolved_by: str | None = None
    time_to_resolve_ms: float | None = None
    session_id: str | None = None


#: (Is it still open after the last event, when it ended, the chain).
_Ended = tuple[bool, datetime, ErrorChain]


class Chains(msgspec.Struct):
    """Chains from rerunning the skill, or from its records if the events have no content."""

    found: dict[str, _Ended] = {}
    recorded: dict[str, _Ended] = {}
    #: Whether the skill is being unloaded, so that the chains it records now are still open.
    unloading: bool = False

    def add_found(self, kind: str, data: dict[str, Any], event: Event) -> None:
        self.found[data["chain_id"]] = self.unloading, event.timestamp, ErrorChain(**data)

    def add_record(self, record: Record) -> None:
        if record.data.get("target") != WITHHELD:
            return
        try:
            chain = msgspec.convert(record.data, ErrorChain)
        except msgspec.ValidationError:
            return
        if chain.outcome == "resolved" or chain.chain_id not in self.recorded:
            self.recorded[chain.chain_id] = False, record.timestamp, chain

    def merge(self, other: "Chains") -> None:
        self.found |= other.found
        self.recorded |= other.recorded

    def rows(self) -> list[dict[str, Any]]:
        """Return the chains in the order in which they ended, and then those that are open."""
        withheld = {chain.session_id for _, _, chain in self.recorded.values()}
        found = {
            chain.chain_id: (is_open, time, chain)
            for is_open, time, chain in self.found.values()
            if chain.target != "" or not (chain.error == WITHHELD or chain.session_id in withheld)
        }
        chains = sorted((found | self.recorded).values(), key=_sort_key)
        return [msgspec.structs.asdict(chain) for _, _, chain in chains]


def _sort_key(ended: _Ended) -> tuple[bool, object]:
    is_open, time, chain = ended
    return is_open, chain.session_id or "" if is_open else time
