"""Running one statement for many rows.

`executemany` runs it once for each row. Each run gives up the GIL, which a busy host then keeps
for 5 ms, and saves the pages that it changes in case a trigger fails.
"""

import sqlite3
from collections.abc import Sequence
from functools import cache
from itertools import chain


def execute(
    connection: sqlite3.Connection,
    statement: str,
    rows: Sequence[Sequence[object]],
    placeholders: str | None = None,
) -> None:
    """Run `statement` with many of `rows` at a time in place of its `{rows}`.

    `placeholders` is the SQL for one row's values, if that is more than a `?` for each.
    """
    if not rows:
        return
    placeholders = placeholders or ", ".join("?" * len(rows[0]))
    most = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(rows[0])
    done = 0
    # Use few sizes, so that the connection's cache of prepared statements has them all.
    for size in (2000, 500, 100, 10, 1):
        while min(len(rows) - done, most) >= size:
            values = list(chain.from_iterable(rows[done : done + size]))
            connection.execute(_expanded(statement, placeholders, size), values)
            done += size


@cache
def _expanded(statement: str, placeholders: str, size: int) -> str:
    return statement.replace("{rows}", ", ".join([f"({placeholders})"] * size))
