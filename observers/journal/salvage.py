"""Putting the readable rows of damaged copies back into the journal, and recording what is lost.

Usage: python -m observers.journal.salvage JOURNAL

No table's root or index is needed: a row is recognised by the types of its values. Each step can be
repeated, and is short, so live events are stored meanwhile.
"""

import os
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import filelock
import msgspec

from observers.journal import damage, database, rows, starts, texts, usage
from observers.journal.entries import PAST, Record
from observers.journal.pages import Pages
from observers.journal.purged import Purged

_BATCH = 2000
#: Salvaged entries get ids below all others, as they are older. No journal spans more than this.
_ID_SPAN = 1 << 40
_Text = str | None
_Figure = float | None
#: The types of each table's row, and whether it has a rowid. The other tables are caches.
_SHAPES: dict[str, tuple[Any, bool]] = {
    "entries": (tuple[None, str, int, int, _Text, _Text, _Text, _Text, str, str], True),
    "usage": (tuple[str, int, *(_Text,) * 4, int, str, int, *(_Figure,) * 5], True),  # type: ignore[misc]
    "purged": (tuple[None, int], True),
    "starts": (tuple[str, int, _Text, _Text, _Text, _Text], False),
    "folders": (tuple[str, int, _Text, str], False),
    "summaries": (tuple[str, int, int, int, _Text, _Text, _Text, *(int,) * 6], False),  # type: ignore[misc]
    "twins": (tuple[str, str], False),
}
_TABLES = {(len(row.__args__), has_id): name for name, (row, has_id) in _SHAPES.items()}
#: The indexes that can count a table's rows when its own pages cannot.
_COUNTED_BY = {
    "entries": ("NOT INDEXED", "INDEXED BY by_time", "INDEXED BY by_session"),
    "usage": ("NOT INDEXED", "INDEXED BY usage_by_session", "INDEXED BY usage_by_request"),
    "summaries": ("",),
    "purged": ("",),
}

#: A row of a table. Its rowid stands in its first column, if that is the key.
Found = tuple[str, list[Any]]


def readable_rows(file: Path) -> Iterator[Found]:
    with open(file, "rb") as stream:
        for rowid, values in Pages(stream).rows():
            table = _TABLES.get((len(values), rowid is not None))
            if table and _is_sound(table, values):
                yield table, [rowid, *values[1:]] if values[0] is None else values


def _is_sound(table: str, values: list[Any]) -> bool:
    try:
        msgspec.convert(values, _SHAPES[table][0])
        if table == "entries":
            msgspec.json.decode(values[-1], type=dict)
        elif table == "usage":
            usage.UsageRow(*values[:8]).event()
    except (msgspec.MsgspecError, RecursionError, OverflowError):
        return False
    return table != "twins" or values[0].startswith(PAST)  # Its index has the two reversed.


def salvage(copy: Path, connection: sqlite3.Connection) -> None:
    purged, salvaged = Purged(connection), Counter[str]()
    [(lowest,)] = connection.execute("SELECT min(0, coalesce(min(id), 0)) FROM entries").fetchall()
    others: list[Found] = []
    found = readable_rows(copy)
    while batch := list(islice(found, _BATCH)):
        salvaged.update(table for table, _ in batch)
        others += [(table, row) for table, row in batch if table != "entries"]
        entries = [row for table, row in batch if table == "entries"]
        with database.transaction(connection):
            for number, *row in entries:
                if not purged.covers(row[6], row[5], row[1]):
                    _add_entry(connection, lowest - _ID_SPAN + _within_span(number), row)
    # A failure from here on is undone whole, so a copy's list of what was purged is applied once.
    with database.transaction(connection):
        _add_others(connection, others, purged)
        starts.store_from_entries(connection)
        _rebuild_imported_sessions(connection)
        report = _report(copy, salvaged, _lost(copy, salvaged, connection))
        rows.store(connection, [rows.row_of(report, "full", time.time_ns() // 1000)], "keep")
    Path(f"{copy}-shm").unlink(missing_ok=True)
    damage.move(copy, Path(f"{copy}{damage.SALVAGED}"))


def _within_span(number: int) -> int:
    """Bound an id that may be garbled. It is negative if an earlier repair gave it."""
    return max(-1000 * _ID_SPAN, min(number, _ID_SPAN - 1))


def _add_entry(connection: sqlite3.Connection, number: int, row: list[Any]) -> None:
    insert = f"INSERT OR IGNORE INTO entries VALUES (?{', ?' * len(row)})"
    if connection.execute(insert, (number, *row)).rowcount:
        usage.store_from_entries(connection, number, number)
        texts.store_from_entries(connection, "id = ?", number)


def _add_others(connection: sqlite3.Connection, others: list[Found], purged: Purged) -> None:
    run = connection.execute
    # Usage comes first, as a pair of duplicates is kept only if its live event is still known.
    for table, row in sorted(others, key=lambda found: found[0] != "usage"):
        if table == "usage" and not purged.covers(row[2], row[3], row[1]):
            # If its entry had been salvaged, that would have given this row already.
            insert = f"INSERT OR IGNORE INTO usage ({usage.COLUMNS}, pruned)"
            run(f"{insert} VALUES ({'?, ' * 8}1)", row[:8])
        elif table == "purged":
            purged.note(*row)
        elif table == "twins":
            known = "SELECT 1 FROM entries WHERE uid = ?2 UNION SELECT 1 FROM usage WHERE uid = ?2"
            run(f"INSERT OR IGNORE INTO twins SELECT ?1, ?2 WHERE EXISTS ({known})", row)
        elif table in ("starts", "folders", "summaries"):
            when = row[2] if table == "summaries" else row[1]
            if not purged.covers(row[0], None, when):
                run(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _rebuild_imported_sessions(connection: sqlite3.Connection) -> None:
    for table in ("entries", "usage"):
        connection.execute(f"""REPLACE INTO past SELECT DISTINCT session, 1 FROM {table}
            WHERE uid GLOB '{PAST}*' AND session NOT NULL""")
    connection.execute("DELETE FROM sources")  # So that `import` brings back what it can.


def _lost(
    copy: Path, salvaged: Counter[str], connection: sqlite3.Connection
) -> dict[str, int | None]:
    """Return how many rows each table has lost, or `None` where they cannot be counted."""
    lost: dict[str, int | None] = dict.fromkeys(_COUNTED_BY)
    with closing(sqlite3.connect(f"{copy.as_uri()}?mode=ro", uri=True)) as old:
        for table, ways in _COUNTED_BY.items():
            for way in ways:
                try:
                    [(number,)] = old.execute(f"SELECT count(*) FROM {table} {way} WHERE 1")
                except sqlite3.Error as error:
                    number = 0 if "no such table" in str(error) else None
                if number is not None:
                    lost[table] = max(number - salvaged[table], lost[table] or 0)
        if lost["usage"]:  # Most of those rows were made again from their entries.
            with suppress(sqlite3.Error):
                uids = old.execute("SELECT uid FROM usage ORDER BY uid")
                lost["usage"] = sum(usage.find(connection, uid) is None for (uid,) in uids)
    return lost


def _report(copy: Path, salvaged: Counter[str], lost: dict[str, int | None]) -> Record:
    data = {"copy": f"{copy}{damage.SALVAGED}", "salvaged": salvaged["entries"], "lost": lost}
    return Record(
        kind="dropped",
        skill="journal",
        scope="host",
        data={**data, "reason": "the journal was damaged"},
        timestamp=datetime.now(UTC),
        record_id=copy.name,
    )


def main(journal: Path) -> None:
    os.umask(0o077)
    with filelock.FileLock(journal.with_suffix(".salvage-lock"), mode=0o600):
        for copy in damage.unsalvaged_copies(journal):
            with database.migrated(journal, create=True, whole=True) as connection:
                assert connection is not None
                salvage(copy, connection)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
