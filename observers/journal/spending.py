"""Adding up the stored usage at today's prices, for `status` and `report --by`."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Literal

from msgspec.structs import astuple

from observers.journal import database, usage
from observers.journal.reader import Query
from observers.prices import Prices, Spending

By = Literal["day", "week", "month", "project", "branch", "host", "model", "user"]

_BATCH = 5000
_LOCAL = "time / 1000000, 'unixepoch', 'localtime'"
# A column of the session's latest start before the row or, failing that, of its first start.
_STARTED = """coalesce(
    (SELECT {0} FROM starts AS s WHERE s.session = usage.session AND {0} IS NOT NULL
        AND s.time <= usage.time ORDER BY s.time DESC LIMIT 1),
    (SELECT {0} FROM starts AS s WHERE s.session = usage.session AND {0} IS NOT NULL
        ORDER BY s.time LIMIT 1))"""
_KEYS: dict[By | None, str] = {
    None: "NULL",
    "day": f"date({_LOCAL})",
    "week": f"date({_LOCAL}, 'weekday 0', '-6 days')",
    "month": f"strftime('%Y-%m', {_LOCAL})",
    "project": "project",
    "branch": _STARTED.format("branch"),
    "host": "host",
    "model": "coalesce(json_extract(figures, '$.model'), 'unknown')",
    "user": _STARTED.format("user"),
}
_IS_COUNTED = """coalesce(json_extract(figures, '$.input_tokens'),
    json_extract(figures, '$.output_tokens'), json_extract(figures, '$.host_cost_usd')) NOT NULL"""
# A turn's tokens repeat its model calls', so they count only where no call has any.
_COUNTS = f"""(is_call OR NOT EXISTS (SELECT 1 FROM usage AS other
    WHERE other.session IS usage.session AND other.is_call AND {_IS_COUNTED}))"""


def spending(
    connection: sqlite3.Connection,
    query: Query,
    prices: Prices,
    by: By | None = None,
    unsettled: Collection[str] = (),
) -> dict[str | None, Spending]:
    """Return what was spent for each key of `by`, or with no `by` under the key `None`.

    A sum that holds one of the `unsettled` sessions is partial, as it can still grow.
    Cached tokens are not told apart. Call it outside a transaction: it may store new prices.
    """
    condition, parameters = query.where()
    key, rows = _KEYS[by], f"FROM usage WHERE {condition}"
    summed = f"""SELECT {key}, sum(is_call), total(input), total(output), sum(cost), min(whole)
        {rows} AND priced = {prices.stamp} AND {_COUNTS} GROUP BY 1"""
    stale = f"""SELECT {key}, {usage.COLUMNS}
        {rows} AND priced IS NOT {prices.stamp} AND {_COUNTS}"""
    partial = f"SELECT DISTINCT {key} {rows} AND NOT is_call AND json_extract(figures, '$.partial')"
    growing = f"SELECT DISTINCT {key} {rows} AND session IN (SELECT value FROM json_each(?))"
    found: defaultdict[str | None, Spending] = defaultdict(Spending)
    repriced = []
    with connection:
        connection.execute("BEGIN")  # So that all the queries see the same rows.
        for name, *sums in connection.execute(summed, parameters):
            found[name].merge(_as_spending(*sums))
        for name, *columns in connection.execute(stale, parameters):
            row = usage.UsageRow(*columns)
            price = astuple(usage.price_of(row.event(), prices))
            found[name].merge(_as_spending(row.is_call, *price[1:]))
            repriced.append((*price, row.uid, row.figures))
        if by != "model":  # A turn that made requests of which we know nothing.
            for (name,) in connection.execute(partial, parameters):
                found[name].partial = True
        if unsettled:
            for (name,) in connection.execute(growing, [*parameters, json.dumps([*unsettled])]):
                if name in found:
                    found[name].partial = True
    _cache(connection, repriced)
    return dict(found)


def _as_spending(
    calls: int, given: float, output: float, cost: float | None, whole: bool
) -> Spending:
    spent = Spending(calls, int(given), int(output), partial=not whole)
    spent.add(None, cost, calls=0)
    return spent


def _cache(connection: sqlite3.Connection, repriced: list[tuple[object, ...]]) -> None:
    """Store new prices for the next reader, unless the journal is locked, full or read-only."""
    update = """UPDATE usage SET priced = ?, input = ?, output = ?, cost = ?, whole = ?
        WHERE uid = ? AND figures = ?"""
    with suppress(sqlite3.OperationalError), database.waiting_at_most(connection, 0.1):
        for start in range(0, len(repriced), _BATCH):
            with database.transaction(connection):
                connection.executemany(update, repriced[start : start + _BATCH])
