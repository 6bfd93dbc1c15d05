"""Error chains, each once, however many processes saw a part of it."""

from typing import Any

import msgspec

from observers.events import Event
from observers.journal.content import WITHHELD
from observers.journal.entries import Record
from observers.report.rerun import Rerun


class Chain(msgspec.Struct, kw_only=True):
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


class Chains:
    """Works from the events. Where those have no content, only the live skill knew the targets."""

    def __init__(self) -> None:
        self.rerun = Rerun("error-chains", self._add_found)
        self._found: dict[str, Chain] = {}
        self._recorded: dict[str, Chain] = {}

    def add_record(self, record: Record) -> None:
        if record.data.get("target") != WITHHELD:
            return
        try:
            chain = msgspec.convert(record.data, Chain)
        except msgspec.ValidationError:
            return
        if chain.outcome == "resolved" or chain.chain_id not in self._recorded:
            self._recorded[chain.chain_id] = chain

    def finish(self) -> list[dict[str, Any]]:
        """Return the chains in the order in which they ended."""
        self.rerun.finish()
        blind = {chain.session_id for chain in self._recorded.values()}
        found = {
            chain_id: chain
            for chain_id, chain in self._found.items()
            if chain.target != "" or not (chain.error == WITHHELD or chain.session_id in blind)
        }
        return [msgspec.structs.asdict(chain) for chain in (found | self._recorded).values()]

    def _add_found(self, kind: str, data: dict[str, Any], event: Event) -> None:
        self._found[data["chain_id"]] = Chain(**data)
