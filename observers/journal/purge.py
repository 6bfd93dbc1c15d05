"""Erasing for good, and remembering just enough that `import` does not bring it back."""

import hashlib
import sqlite3
import time
from pathlib import Path

from observers.journal import database, twins
from observers.journal.reader import Query


def key_of(name: str) -> int:
    """Return a number that stands for a name, and does not give it away."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)


def purge(path: Path, query: Query) -> int | None:
    """Erase entries with their usage and summaries, and return how many entries.

    They go from the file's free pages and its log too. If all are to go and SQLite cannot do it,
    the file is deleted and the count is `None`.
    """
    try:
        with database.opened(path, whole=True) as connection:
            if connection is None:
                return 0
            with database.transaction(connection), twins.erasing(connection):
                erased = _erase(connection, query)
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return erased
    except database.Unusable:
        if query != Query():
            raise
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return None


def _erase(connection: sqlite3.Connection, query: Query) -> int:
    run = connection.execute
    condition, parameters = query.where()
    until = database.microseconds(query.before) if query.before else time.time_ns() // 1000
    connection.create_function("key_of", 1, key_of)
    # Requests are noted too, since a fork's transcript repeats them under another session.
    noted = (("entries", "session"), ("summaries", "session"), ("usage", "request"))
    for table, name in noted:
        run(
            f"""INSERT INTO purged SELECT key_of({name}), max(max(time) + 1, ?) FROM {table}
            WHERE {condition} AND {name} IS NOT NULL GROUP BY {name}
            ON CONFLICT (key) DO UPDATE SET until = max(until, excluded.until)""",
            [until, *parameters],
        )
    for table in ("usage", "starts", "summaries"):
        run(f"DELETE FROM {table} WHERE {condition}", parameters)
    erased = run(f"DELETE FROM entries WHERE {condition}", parameters).rowcount
    for table, own, column in (("twins", "live", "uid"), ("past", "session", "session")):
        kept = (f"SELECT 1 FROM {t} WHERE {column} = {table}.{own}" for t in ("entries", "usage"))
        run(f"DELETE FROM {table} WHERE NOT EXISTS ({' UNION ALL '.join(kept)})")
    run("DELETE FROM sources")  # So that the next import can say how much it leaves out.
    return erased
