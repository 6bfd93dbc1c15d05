"""Counting once what was both observed live and read from a transcript.

The live event stays, since records and observers refer to it, and its twin from the transcript is
deleted. A model call takes its twin's figures, because the transcript has the final count.
"""

import sqlite3
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from observers.journal.additions import PAST

#: A hook and a transcript's row do not give one moment quite the same time. In microseconds.
SLACK = 2 * 10**6
_CALL = "AfterModelCall"
#: What a transcript only implies, and hooks tell in their own way.
_IMPLIED = {"SessionStart", "SessionRestore", "SessionEnd", "ModelSwitch"}

_ENTRIES = f"""SELECT uid, event, time, stored,
        CASE WHEN event LIKE '%Turn' THEN json_extract(body, '$.turn_id')
            WHEN event LIKE '%SubAgentExecution' THEN json_extract(body, '$.agent_id')
            ELSE json_extract(body, '$.call_id') END,
        CASE event WHEN 'AfterFileEdit' THEN json_extract(body, '$.path')
            WHEN 'SkillInvoked' THEN json_extract(body, '$.name')
            ELSE json_extract(body, '$.tool_name') END
    FROM entries WHERE session = ? AND event != '{_CALL}'"""
# Model calls are taken from `usage`, which still has those that were pruned.
_CALLS = f"""SELECT uid, '{_CALL}', usage.time, stored, request,
        json_extract(figures, '$.input_tokens')
    FROM usage LEFT JOIN entries USING (uid) WHERE usage.session = ? AND is_call"""
_OUTPUT = "coalesce(json_extract(figures, '$.output_tokens'), 0)"


class _Fact(NamedTuple):
    uid: str
    event: str
    time: int
    stored: int | None
    #: The host's id of the call, turn or sub-agent, or one that we made up.
    subject: str | None
    #: What two events must share to be twins when their ids differ.
    likeness: Any


def are_due(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM past WHERE due LIMIT 1").fetchall())


@contextmanager
def erasing(connection: sqlite3.Connection) -> Iterator[None]:
    """Within a transaction, let entries be deleted without being summarized."""
    connection.execute("UPDATE additions SET erasing = 1")
    yield
    connection.execute("UPDATE additions SET erasing = 0")


def settle(connection: sqlite3.Connection) -> None:
    """Within a transaction, delete the twins in each session that may have new ones."""
    with erasing(connection):
        for (session,) in connection.execute("SELECT session FROM past WHERE due").fetchall():
            if _has_both(connection, session):
                _settle(connection, session)
    connection.execute("UPDATE past SET due = 0 WHERE due")


def _has_both(connection: sqlite3.Connection, session: str) -> bool:
    select = f"""SELECT uid GLOB '{PAST}*' FROM entries WHERE session = ?1 AND event IS NOT NULL
        UNION SELECT uid GLOB '{PAST}*' FROM usage WHERE session = ?1"""
    return len(connection.execute(select, (session,)).fetchall()) == 2


def _settle(connection: sqlite3.Connection, session: str) -> None:
    run = connection.execute
    facts = [_Fact(*row) for select in (_ENTRIES, _CALLS) for row in run(select, (session,))]
    past = [fact for fact in facts if fact.uid.startswith(PAST)]
    if not (live := [fact for fact in facts if not fact.uid.startswith(PAST)]):
        return
    first, last = min(f.time for f in live) - SLACK, max(f.time for f in live) + SLACK
    gone = {f.uid for f in past if f.event in _IMPLIED and first <= f.time <= last}
    single = [f for f in live if not run("SELECT 1 FROM twins WHERE live = ?", (f.uid,)).fetchall()]
    for old, new in _pairs([f for f in past if f.uid not in gone], single, first, last):
        gone.add(old.uid)
        if old.event != _CALL or _take_figures(connection, old.uid, new.uid):
            run("INSERT OR IGNORE INTO twins VALUES (?, ?)", (old.uid, new.uid))
    for table in ("entries", "usage"):
        connection.executemany(f"DELETE FROM {table} WHERE uid = ?", zip(gone))


def _pairs(
    past: list[_Fact], live: list[_Fact], first: int, last: int
) -> Iterator[tuple[_Fact, _Fact]]:
    """Pair by id, and what is left by likeness, for a host whose hooks name no ids."""

    def identity(fact: _Fact) -> tuple[Any, ...]:
        return fact.event, fact.subject, fact.event == "AfterFileEdit" and fact.likeness

    by_id = {identity(fact): fact for fact in past if fact.subject}
    taken = set()
    alike: defaultdict[tuple[str, Any], list[_Fact]] = defaultdict(list)
    for new in sorted(live, key=lambda fact: fact.time):
        if old := by_id.pop(identity(new), None):
            taken.add(old.uid)
            yield old, new
        else:
            alike[new.event, new.likeness].append(new)
    near = []
    for old in past:
        if old.uid not in taken and first <= old.time <= last:
            others = alike[old.event, old.likeness]
            at = bisect(others, old.time, key=lambda fact: fact.time)
            # What happened after the transcript was read cannot have been in it.
            near += [
                (abs(new.time - old.time), old.uid, new.uid, old, new)
                for new in others[max(at - 20, 0) : at + 20]
                if old.stored is None or new.time <= old.stored
            ]
    for *_, old, new in sorted(near):
        if taken.isdisjoint((old.uid, new.uid)):
            taken |= {old.uid, new.uid}
            yield old, new


def _take_figures(connection: sqlite3.Connection, past: str, live: str) -> bool:
    """Correct a live call by its twin, unless that has counted less. Say if the count is final."""
    select = f"""SELECT json_insert(figures, '$.partial', json('false')),
            json_extract(figures, '$.partial'),
            (SELECT json_extract(body, '$.cost_usd') FROM entries WHERE uid = ?1)
        FROM usage WHERE uid = ?1 AND {_OUTPUT} >= (SELECT {_OUTPUT} FROM usage WHERE uid = ?2)"""
    for figures, partial, cost in connection.execute(select, (past, live)).fetchall():
        patch = "UPDATE usage SET figures = json_patch(figures, ?), priced = NULL WHERE uid = ?"
        connection.execute(patch, (figures, live))
        patch = "UPDATE entries SET body = json_set(json_patch(body, ?), '$.cost_usd', ?)"
        connection.execute(f"{patch} WHERE uid = ?", (figures, cost, live))
        return not partial
    return True
