"""Reading what outlives pruning: the usage of each model call, and a summary of each session."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from observers.events import AfterConversationTurn, AfterModelCall
from observers.journal import additions, database
from observers.journal.reader import Query
from observers.journal.rows import Row

By = Literal["day", "week", "month", "project", "branch", "host", "model", "user"]

_BATCH = 5000
_LOCAL = "time / 1000000, 'unixepoch', 'localtime'"
# What the session's latest start said by then or, failing that, its first after.
_STARTED = """coalesce(
    (SELECT {0} FROM starts AS s WHERE s.session = usage.session AND {0} IS NOT NULL
        AND s.time <= usage.time ORDER BY s.time DESC LIMIT 1),
    (SELECT {0} FROM starts AS s WHERE s.session = usage.session AND {0} IS NOT NULL
        ORDER BY s.time LIMIT 1))"""
_KEYS: dict[By, str] = {
    "day": f"date({_LOCAL})",
    "week": f"date({_LOCAL}, 'weekday 0', '-6 days')",
    "month": f"strftime('%Y-%m', {_LOCAL})",
    "project": "project",
    "branch": _STARTED.format("branch"),
    "host": "host",
    "model": "coalesce(json_extract(figures, '$.model'), 'unknown')",
    "user": _STARTED.format("user"),
}
_HAS_TOKENS = """coalesce(json_extract(figures, '$.input_tokens'),
    json_extract(figures, '$.output_tokens')) IS NOT NULL"""
# A turn's tokens repeat its model calls', so they count only where no call has any.
_COUNTS = f"""(is_call OR NOT EXISTS (SELECT 1 FROM usage AS other
    WHERE other.session IS usage.session AND other.is_call AND {_HAS_TOKENS}))"""
_AS_CALL = "json_insert(figures, '$.model', 'unknown'), time"
_FIGURES = [n for n in AfterModelCall.__struct_fields__ if n not in additions.NOT_FOR_PRICING]
_decode = msgspec.json.Decoder(AfterModelCall).decode
_decode_turn = msgspec.json.Decoder(AfterConversationTurn).decode


class Spent(NamedTuple):
    """What one or more model calls used. Each figure is `None` if none of it is known."""

    input: int | None
    output: int | None
    cost: float | None
    #: Whether `cost` leaves nothing out.
    whole: bool


class Pricing(NamedTuple):
    of: Callable[[AfterModelCall], Spent]
    #: A number that changes whenever `of` may give other answers.
    stamp: int


class PricedCall(msgspec.Struct, array_like=True, gc=False):
    """A model call's row in the table `usage`."""

    uid: str
    time: int
    session: str | None
    project: str | None
    host: str | None
    request: str | None
    figures: str
    input: float
    output: float
    cost: float | None
    whole: bool
    priced: int


class Summary(NamedTuple):
    """What pruning has taken of one session."""

    session_id: str
    host: str | None
    project: str | None
    prompt: str | None
    branch: str | None
    first: datetime
    last: datetime
    events: int
    #: `turns`, `tool_calls`, `tool_errors`, `sub_agents` and `compactions`.
    counts: dict[str, int]


def pruned_usage(path: Path, query: Query) -> Iterator[AfterModelCall | AfterConversationTurn]:
    """Yield the model calls and turns whose entries were pruned, with only their figures."""
    select = "SELECT is_call, figures, time, session, project, host FROM usage WHERE pruned AND {}"
    for is_call, figures, time, session, project, host in _pruned(path, select, query):
        event = (_decode if is_call else _decode_turn)(figures)
        when = database.moment(time)
        yield replace(event, timestamp=when, session_id=session, project=project, host=host)


def pruned_sessions(path: Path, query: Query) -> list[Summary]:
    """Return what was pruned of each session. A query's times are applied to the hour."""
    prompt = """(SELECT prompt FROM summaries AS s
        WHERE s.session = summaries.session AND prompt IS NOT NULL ORDER BY hour LIMIT 1)"""
    branch = """(SELECT branch FROM starts AS s
        WHERE s.session = summaries.session ORDER BY s.time DESC LIMIT 1)"""
    names = [name for name in additions.COUNTS if name != "events"]
    select = f"""SELECT session, max(host), max(project), {prompt}, {branch}, min(time), max(last),
            sum(events), {", ".join(f"sum({name})" for name in names)}
        FROM summaries WHERE {{}} GROUP BY session ORDER BY min(time)"""
    found = []
    for row in _pruned(path, select, query):
        session, host, project, prompt, branch, first, last, events, *numbers = row
        first, last = database.moment(first), database.moment(last)
        counts = dict(zip(names, numbers, strict=True))
        found.append(Summary(session, host, project, prompt, branch, first, last, events, counts))
    return found


def spending(
    path: Path, query: Query, by: By, pricing: Pricing
) -> Iterator[tuple[str | None, int, Spent]]:
    """Yield a key, a number of model calls and what they used. A key may come many times."""
    condition, parameters = query.where()
    key, rows = _KEYS[by], f"FROM usage WHERE {condition}"
    summed = f"""SELECT {key}, sum(is_call), total(input), total(output), sum(cost), min(whole)
        {rows} AND priced = {pricing.stamp} AND {_COUNTS} GROUP BY 1"""
    single = f"""SELECT {key}, is_call, {_AS_CALL}
        {rows} AND priced IS NOT {pricing.stamp} AND {_COUNTS}"""
    partial = f"SELECT DISTINCT {key} {rows} AND NOT is_call AND json_extract(figures, '$.partial')"
    with database.opened(path, whole=True) as connection:
        if connection is None:
            return
        connection.execute("BEGIN")  # So that all three see the same rows.
        for name, calls, given, output, cost, whole in connection.execute(summed, parameters):
            yield name, calls, Spent(int(given), int(output), cost, whole)
        for name, calls, figures, time in connection.execute(single, parameters):
            yield name, calls, pricing.of(_call(figures, time))
        if by != "model":  # A turn that made requests of which we know nothing.
            for (name,) in connection.execute(partial, parameters):
                yield name, 0, Spent(None, None, None, whole=False)


def price(connection: sqlite3.Connection, pricing: Pricing, after: int) -> tuple[int, bool]:
    """Store the prices of some rows after `after`, so that SQL can sum them.

    Return the last of them, and whether there may be more.
    """
    select = f"""SELECT rowid, {_AS_CALL} FROM usage
        WHERE rowid > ? AND priced IS NOT ? AND is_call ORDER BY rowid LIMIT ?"""
    rows = connection.execute(select, (after, pricing.stamp, _BATCH)).fetchall()
    update = """UPDATE usage SET input = ?, output = ?, cost = ?,
        whole = ?, priced = ? WHERE rowid = ?"""
    spent = {number: pricing.of(_call(figures, time)) for number, figures, time in rows}
    connection.executemany(update, [(*_columns(s), pricing.stamp, n) for n, s in spent.items()])
    return rows[-1][0] if rows else after, len(rows) == _BATCH


def priced_call(call: AfterModelCall, row: Row, spent: Spent, stamp: int) -> PricedCall:
    """Return what the trigger and `price` would make of a redacted call and its row."""
    figures = {name: value for name in _FIGURES if (value := getattr(call, name)) is not None}
    about = row.uid, row.time, row.session, row.project, call.host, call.call_id
    return PricedCall(*about, msgspec.json.encode(figures).decode(), *_columns(spent), stamp)


def add_calls(connection: sqlite3.Connection, calls: Iterable[PricedCall]) -> None:
    """Store the usage of calls whose entries follow in the same transaction."""
    names = PricedCall.__struct_fields__
    insert = f"INSERT OR IGNORE INTO usage ({', '.join(names)}, is_call)"
    connection.executemany(f"{insert} VALUES ({'?, ' * len(names)}1)", map(astuple, calls))


def _columns(spent: Spent) -> tuple[float, float, float | None, bool]:
    # As floats, which are exact for any true count, and hold any false one.
    return float(spent.input or 0), float(spent.output or 0), spent.cost, spent.whole


def _call(figures: str, time: int) -> AfterModelCall:
    return replace(_decode(figures), timestamp=database.moment(time))


def _pruned(path: Path, select: str, query: Query) -> Iterator[Any]:
    condition, parameters = query.where()
    with database.opened(path) as connection:
        # A journal that could not be upgraded, as on a full disk, has kept nothing of the kind.
        if connection is not None and additions.state(connection)[0]:
            yield from connection.execute(select.format(condition), parameters)
