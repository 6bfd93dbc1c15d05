"""Deleting entries that are too old, and evicting entries when the journal is too large.

The work is done in short statements, because a host's `fork` waits for the one that is running.
"""

import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from observers.journal import database, summaries
from observers.journal.entries import IMPORTED, Record

_DAY = 86400 * 10**6
#: Salvaged entries have ids below zero.
_BEFORE_ALL = -(1 << 63)
#: Delay deletion by a week, in case the clock is wrong.
_CLOCK_MARGIN = 7 * _DAY
#: Evict down to this part of the limit, because measuring the shares reads the whole journal.
_EVICT_TO = 0.9
_EXPIRED_AT_ONCE = 5000
# Columns and indexes add about 300 bytes to a row.
_SIZE = "length(CAST(body AS BLOB)) + 300"
_AUTHOR = f"""CASE WHEN record IS NOT NULL THEN trim(skills, char(10))
    WHEN instr(skills, '\n{IMPORTED}\n') THEN '{IMPORTED}' END"""
#: About how many bytes a row takes in each table that is never pruned, with its indexes.
_UNPRUNED_ROW_BYTES = {"usage": 600, "starts": 150, "summaries": 300, "sources": 600, "twins": 200}


class JournalAccess(NamedTuple):
    """Runs statements one at a time, and holds the connection only while each runs."""

    #: Returns a context manager that lends the connection.
    connection: Callable[[], AbstractContextManager[sqlite3.Connection]]

    def run(self, statement: str, *parameters: object) -> list[Any]:
        with self.connection() as connection:
            return connection.execute(statement, parameters).fetchall()

    def prune(self, condition: str, *parameters: object) -> int:
        with self.connection() as connection, database.transaction(connection):
            return summaries.prune(connection, condition, parameters)


class Share(NamedTuple):
    """A unit of eviction, in one project: a skill's records, `IMPORTED` events, or the rest."""

    project: str | None
    skill: str | None


def expire(journal: JournalAccess, max_age_days: float) -> None:
    """Delete the entries that were already too old at a write at least `_CLOCK_MARGIN` ago."""
    now, max_age = time.time_ns() // 1000, int(max_age_days * _DAY)
    trusted = now - min(_CLOCK_MARGIN, max_age)

    def find(column: str, condition: str, *parameters: int) -> int | None:
        rows = journal.run(f"SELECT {column} FROM entries WHERE {condition} LIMIT 1", *parameters)
        return rows[0][0] if rows else None

    oldest = find("stored", "stored <= ? ORDER BY id", now)
    if oldest is None or oldest >= trusted - max_age:
        return
    cutoff = (find("stored", "stored <= ? ORDER BY id DESC", trusted) or oldest) - max_age
    # Ids give the true order. So an entry that is dated too early stays while one before it
    # does, and one that is dated in the future goes with the first after it that expires.
    first_kept = find("id", "stored BETWEEN ? AND ? ORDER BY id", cutoff, now) or 0
    last_expired = find("id", "id < ? AND stored < ? ORDER BY id DESC", first_kept, cutoff)
    expired = f"id IN (SELECT id FROM entries WHERE id <= ? ORDER BY id LIMIT {_EXPIRED_AT_ONCE})"
    while journal.prune(expired, last_expired) >= _EXPIRED_AT_ONCE:
        database.let_others_write()


def make_room(
    journal: JournalAccess, max_mb: float, only: str | None = None
) -> Iterator[tuple[Share, int]]:
    """Delete from the largest share, oldest first. Yield whose entries went, and how many.

    With `only`, no other skill's entries are deleted.
    """
    run, limit = journal.run, max_mb * 2**20
    spare = limit * (1 - _EVICT_TO)
    if _bytes_used(journal) <= limit:
        return
    limit += sum(
        run(f"SELECT count(*) FROM {t}")[0][0] * size for t, size in _UNPRUNED_ROW_BYTES.items()
    )
    if _bytes_used(journal) <= limit:
        return
    sizes = Counter({s: size for s, size in _shares(journal).items() if only in (None, s.skill)})
    reached: dict[Share, int] = {}
    while sizes and _bytes_used(journal) > limit - spare:
        share = _largest(sizes)
        where = f"id > ? AND project IS ? AND {_AUTHOR} IS ?"
        start = reached.get(share, _BEFORE_ALL)
        oldest = f"SELECT id, {_SIZE} FROM entries WHERE {where} ORDER BY id LIMIT 500"
        rows = run(oldest, start, *share)
        number = freed = 0
        while number < len(rows) and freed < spare / 10:
            reached[share], size = rows[number]
            number, freed = number + 1, freed + size
        sizes[share] -= freed
        if not rows:
            del sizes[share]
            continue
        yield share, journal.prune(f"{where} AND id <= ?", start, *share, reached[share])


def eviction_record(share: Share, number: int) -> Record:
    """Return the record that says that `number` entries of `share` were evicted."""
    return Record(
        kind="dropped",
        skill="journal",
        scope="host",
        data={"entries": number, "of": share.skill, "reason": "the journal was full"},
        timestamp=datetime.now(UTC),
        record_id=os.urandom(12).hex(),
        project=share.project,
    )


def _shares(journal: JournalAccess) -> Counter[Share]:
    sizes: Counter[Share] = Counter()
    chunk = "SELECT * FROM entries WHERE id > ? ORDER BY id LIMIT 500"
    select = f"SELECT project, {_AUTHOR}, sum({_SIZE}), max(id) FROM ({chunk}) GROUP BY 1, 2"
    last = _BEFORE_ALL
    while rows := journal.run(select, last):
        for project, skill, size, newest in rows:
            sizes[Share(project, skill)] += size
            last = max(last, newest)
    return sizes


def _largest(sizes: Counter[Share]) -> Share:
    """Return the largest part of the largest project or skill.

    So many small skills in one project count together, as does one skill in many projects.
    No event that was observed live is evicted while an imported one is left.
    """
    projects: Counter[str | None] = Counter()
    skills: Counter[str | None] = Counter()
    for (project, skill), size in sizes.items():
        projects[project] += size
        if skill and skill != IMPORTED and not skill.startswith("project:"):
            skills[skill] += size
    largest = max(sizes, key=lambda s: (max(projects[s.project], skills[s.skill]), sizes[s]))
    imported = [share for share in sizes if share.skill == IMPORTED]
    return max(imported, key=sizes.__getitem__) if imported and not largest.skill else largest


def _bytes_used(journal: JournalAccess) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(journal.run(f"SELECT (page_count - freelist_count) * page_size FROM {pages}")[0][0])
