"""From the spool to the projects' runtimes, a committed batch at a time."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from observers.daemon import checkpoint, outbox, spool
from observers.daemon.layout import Layout
from observers.daemon.outbox import Arrival, Batch
from observers.daemon.sessions import Sessions
from observers.daemon.spool import Item
from observers.daemon.station import Station
from observers.dispatch.lane import Lane
from observers.errors import format_traceback
from observers.paths import Project
from observers.runtime import journalled
from observers.util import log

_BATCH_FILES, _BATCH_BYTES = 500, 8 << 20
# Longer than the journal waits for a lock.
_JOURNAL_SECONDS = 40
_OBSERVER_SECONDS = 15
_CLOSE_SECONDS = 10
_UNJOURNALLED_KEPT = 64


class Pump:
    """Only the holder of the `working` lock may have one."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._state = checkpoint.load(layout)
        self.sessions = Sessions(self._state.hosts, layout.folders)
        self._stations: dict[str, Station] = {}
        self._receipts = _Receipts("outbox")
        self._unjournalled: deque[Batch] = deque()
        self._closing = ThreadPoolExecutor(16)

    def recover(self) -> None:
        """Finish what an earlier daemon left undone."""
        done = set(self._state.done)
        for item in spool.pending(self._layout):
            if item.key in done:
                spool.remove(self._layout, item)
        checkpoint.erase_leftovers(self._layout)
        for batch, arrivals in outbox.undelivered(self._layout, self._state.batch):
            self._deliver(batch, arrivals)
        if stale := list(self.sessions.forget_stale()):
            self._commit([], stale)
        spool.prune_aside(self._layout)

    def drain(self) -> bool:
        """Deliver every whole payload that waits now, and say whether there was one."""
        worked = False
        for items in _batches(spool.pending(self._layout)):
            used: list[Item] = []
            arrivals: list[Arrival] = []
            for item in items:
                try:
                    if content := spool.read(self._layout, item):
                        for arrival in self.sessions.translate(item, *content):
                            arrivals.append(arrival)  # One by one: a later fault must lose none.
                        used.append(item)
                except Exception as error:
                    cause = error if isinstance(error, ValueError) else format_traceback(error)
                    spool.set_aside(self._layout, item, str(cause))
            if used or arrivals:
                self._commit(used, arrivals)
                worked = True
        return worked

    def crash(self, sessions: Iterable[tuple[str, str]]) -> None:
        """End sessions whose hosts have gone."""
        if arrivals := [self.sessions.crash(*key, datetime.now(UTC)) for key in sessions]:
            self._commit([], arrivals)

    def retire(self, idle_seconds: float) -> bool:
        """Close the runtimes that have been quiet for so long, and say whether none is left."""
        for root, station in list(self._stations.items()):
            if time.monotonic() - station.used > idle_seconds and station.is_quiet():
                self._closing.submit(self._stations.pop(root).close, _CLOSE_SECONDS)
        return not self._stations

    def close(self) -> None:
        for station in self._stations.values():
            self._closing.submit(station.close, _CLOSE_SECONDS)
        self._closing.shutdown()
        self._receipts.wait(time.monotonic() + _OBSERVER_SECONDS)

    def _commit(self, used: list[Item], arrivals: list[Arrival]) -> None:
        self._state.done = [item.key for item in used]
        arrivals = [arrival for arrival in arrivals if arrival.events]
        batch = checkpoint.commit(self._layout, self._state, arrivals)
        for item in used:
            spool.remove(self._layout, item)
        if arrivals:
            self._deliver(batch, arrivals)

    def _deliver(self, batch: Batch, arrivals: list[Arrival]) -> None:
        by_project = defaultdict(list)
        for arrival in arrivals:
            by_project[arrival.project].append(arrival)
        stations = []
        for root, theirs in by_project.items():
            try:
                if root not in self._stations:
                    self._stations[root] = Station(Project(Path(root), self._layout.folders))
                self._stations[root].deliver(batch, theirs)
                stations.append(self._stations[root])
            except Exception as error:
                log.warn(f"Internal error in the project {root}:\n{format_traceback(error)}")
        if all(journalled(station.runtime, _JOURNAL_SECONDS) for station in stations):
            self._receipts.put((batch, stations, time.monotonic() + _OBSERVER_SECONDS), 0)
            return
        # The journal has a fault. The next daemon tries these again.
        self._unjournalled.append(batch)
        if len(self._unjournalled) > _UNJOURNALLED_KEPT:
            self._unjournalled.popleft().erase()


class _Receipts(Lane[tuple[Batch, list[Station], float]]):
    """Erases a batch once its shell hooks have run and observers have had it, or time enough."""

    def consume(self, batch: list[tuple[Batch, list[Station], float]]) -> None:
        deadline = batch[-1][2]
        for station in {station for _, stations, _ in batch for station in stations}:
            station.wait(deadline)
        for delivered, _, _ in batch:
            delivered.erase()


def _batches(items: list[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += item.size
        if len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES or item is items[-1]:
            yield batch
            batch, size = [], 0
