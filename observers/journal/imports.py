"""Storing imported events: each fact once, in short transactions that leave room for live ones."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from observers.config import Config
from observers.journal import database, lasting, retention, twins
from observers.journal.additions import PAST
from observers.journal.entries import IMPORTED
from observers.journal.purge import key_of
from observers.journal.rows import Row, insert, row_of

_CALL = "AfterModelCall"
# A transcript that has grown may say more of an event. A fork's copy of it changes nothing.
_RENEW = """UPDATE SET time = excluded.time, stored = excluded.stored, body = excluded.body
    WHERE session IS excluded.session AND body != excluded.body"""
_ABSENTEES = """SELECT EXISTS (SELECT 1 FROM twins) OR EXISTS (SELECT 1 FROM summaries)
    OR EXISTS (SELECT 1 FROM usage WHERE pruned)"""
_EACH = "IN (SELECT value FROM json_each(?))"


class Mark(NamedTuple):
    """The state in which a transcript was last read."""

    key: int
    size: int
    modified: float
    #: Earlier events were not asked for.
    since: int | None
    #: Whether its session is over, so that only a change to the file is news.
    settled: bool
    problem: str | None


class Part(NamedTuple):
    """The events of one transcript."""

    mark: Mark
    rows: Sequence[Row] = ()
    #: The turn of each row.
    turns: Sequence[str | None] = ()
    #: The usage of each model call, by the id of its event.
    calls: dict[str, lasting.PricedCall] = {}  # noqa: RUF012

    def request(self, row: Row) -> str | None:
        """Return the host's id of a model call."""
        return self.calls[row.uid].request if row.event == _CALL else None


class Added(msgspec.Struct):
    """What was new to the journal."""

    events: Counter[str] = msgspec.field(default_factory=Counter)
    sessions: set[str] = set()
    #: How many events were left out because they had been purged.
    purged: int = 0


def marks(path: Path) -> dict[int, Mark]:
    with database.opened(path, whole=True) as connection:
        select = f"SELECT {', '.join(Mark._fields)} FROM sources"
        return {row[0]: Mark(*row) for row in connection.execute(select)} if connection else {}


class Importer:
    """One run of `observers import`. With `again`, what was purged is stored too."""

    def __init__(self, connection: sqlite3.Connection, config: Config, again: bool) -> None:
        self._connection, self._config = connection, config
        self._purged = {} if again else dict(self._run("SELECT key, until FROM purged"))
        #: How many imported entries gave way, because the journal was full.
        self.crowded_out = 0

    def store(self, parts: Sequence[Part], added: Added) -> None:
        """Store all of some transcripts or none, and count in `added` what is new."""
        with self._adding(added):
            rows = self._without_counted(self._own(parts, added))
            self._note_sessions(rows)
            # A fork's copy of a call has the same id. Of two alike, the first is stored.
            calls = {(c.uid, c.session): c for p in reversed(parts) for c in p.calls.values()}
            kept = [calls[row.uid, row.session] for row in rows if row.event == _CALL]
            lasting.add_calls(self._connection, kept)
            insert(self._connection, rows, _RENEW)
            read = [part.mark for part in parts]
            self._connection.executemany("REPLACE INTO sources VALUES (?, ?, ?, ?, ?, ?)", read)

    def merge(self, rows: Sequence[Row], added: Added) -> None:
        """Do the same for some of an export, which changes no event that is there."""
        with self._adding(added):
            rows = self._without_counted(rows)
            self._note_sessions(rows)
            insert(self._connection, rows, "NOTHING")

    def price(self, pricing: lasting.Pricing) -> None:
        """Price the lasting usage, so that reports need not."""
        last = 0
        while True:
            with database.transaction(self._connection):
                last, more = lasting.price(self._connection, pricing, last)
            if not more:
                return
            database.give_way()

    @contextmanager
    def _adding(self, added: Added) -> Iterator[None]:
        with database.transaction(self._connection):
            [(last,)] = self._run("SELECT coalesce(max(id), 0) FROM entries")
            yield
            twins.settle(self._connection)
            new = Counter(self._run("SELECT event, session FROM entries WHERE id > ?", last))
        for (event, session), number in new.items():
            added.events[event] += number
            if session:
                added.sessions.add(session)
        self._make_room()
        database.give_way()

    def _note_sessions(self, rows: Sequence[Row]) -> None:
        """Before `rows` are stored, note their sessions. One that is there already may have twins.

        A trigger notes the same of any live event that follows.
        """
        sessions = {row.session for row in rows if row.session and row.uid.startswith(PAST)}
        known = """EXISTS (SELECT 1 FROM entries WHERE session = ?1)
            OR EXISTS (SELECT 1 FROM usage WHERE session = ?1)"""
        self._connection.executemany(f"REPLACE INTO past VALUES (?1, {known})", zip(sessions))

    def _own(self, parts: Sequence[Part], added: Added) -> list[Row]:
        """Return the rows that are neither copies nor purged."""
        select = f"SELECT request, session FROM usage WHERE is_call AND request {_EACH}"
        requests = _array(call.request for part in parts for call in part.calls.values())
        counted = dict(self._run(select, requests))
        rows: list[Row] = []
        for part in parts:
            own = kept = self._without_copies(part, counted)
            if self._purged:
                kept = [r for r in own if not self._was_purged(r, part.request(r))]
                added.purged += len(own) - len(kept)
            counted |= {part.request(row): row.session for row in kept if row.event == _CALL}
            rows += kept
        return rows

    def _without_copies(self, part: Part, counted: dict[str, str | None]) -> Sequence[Row]:
        """Leave out what a fork repeats of a request that is `counted`, or was purged."""
        if not (self._purged or any(call.request in counted for call in part.calls.values())):
            return part.rows
        copies, turns = set(), set()
        for row, turn in zip(part.rows, part.turns, strict=True):
            if request := part.request(row):
                erased = key_of(request) in self._purged and not self._was_purged(row)
                if erased or counted.get(request, row.session) != row.session:
                    copies.add(row.uid)
                    turns.add(turn)
        return [
            row
            for row, turn in zip(part.rows, part.turns, strict=True)
            if (row.uid not in copies if row.event == _CALL else turn is None or turn not in turns)
        ]

    def _was_purged(self, row: Row, request: str | None = None) -> bool:
        names = filter(None, (row.session, request))
        return any(row.time < self._purged.get(key_of(name), row.time) for name in names)

    def _without_counted(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Leave out what has no entry and yet is counted: as its live twin, or as pruned."""
        if self._run(_ABSENTEES) == [(0,)]:  # As in a new journal.
            return rows
        select = f"""SELECT past FROM twins WHERE past {_EACH}
            UNION ALL SELECT uid FROM usage WHERE +pruned AND uid {_EACH}"""
        uids = _array(row.uid for row in rows)
        counted = {uid for (uid,) in self._run(select, uids, uids)}
        pruned: dict[str | None, list[range]] = {}
        select = f"SELECT session, time, last FROM summaries WHERE session {_EACH}"
        for session, first, last in self._run(select, _array({row.session for row in rows})):
            pruned.setdefault(session, []).append(range(first - twins.SLACK, last + twins.SLACK))
        if not counted and not pruned:
            return rows
        return [
            row
            for row in rows
            if row.uid not in counted
            and (row.event == _CALL or all(row.time not in s for s in pruned.get(row.session, ())))
        ]

    def _make_room(self) -> None:
        erased: Counter[retention.Share] = Counter()
        for share, number in retention.make_room(self._run, self._config.journal.max_mb, IMPORTED):
            erased[share] += number
        for share, number in erased.items():
            self.crowded_out += number
            row = row_of(retention.erasure(share, number), "full", time.time_ns() // 1000)
            insert(self._connection, [row], "NOTHING")

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        return self._connection.execute(statement, parameters).fetchall()


@contextmanager
def importer(path: Path, config: Config, *, again: bool = False) -> Iterator[Importer]:
    with database.opened(path, create=True, whole=True) as connection:
        assert connection is not None
        connection.execute("PRAGMA temp_store = MEMORY")
        # Ids fall all over their indexes. Keeping those at hand, and copying the log back
        # seldom, saves writing the same pages time and again.
        connection.execute("PRAGMA cache_size = -32000")
        connection.execute("PRAGMA wal_autocheckpoint = 12000")
        yield Importer(connection, config, again)


def _array(values: Iterable[str | None]) -> str:
    return msgspec.json.encode(list(values)).decode()
