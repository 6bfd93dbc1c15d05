"""Removing duplicates: events that were both observed live and imported from a transcript.

The live event stays, since records and observers refer to it, and its duplicate from the transcript
is deleted. A model call takes the duplicate's figures, because the transcript has the final count.
"""

import sqlite3
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from observers.events import AfterModelCall
from observers.journal import content, usage
from observers.journal.entries import PAST

#: How far a hook's and a transcript's times for one event may differ, in microseconds.
SLACK = 2 * 10**6
_CALL = "AfterModelCall"
#: Events that are only inferred from a transcript. Where hooks were running, theirs are kept.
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


class _EventKey(NamedTuple):
    uid: str
    event: str
    time: int
    stored: int | None
    #: The host's id of the call, turn or sub-agent, or one that we made up.
    subject: str | None
    #: What two events must share to be duplicates when their ids differ.
    likeness: Any


def are_due(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM past WHERE due LIMIT 1").fetchall())


def remove(connection: sqlite3.Connection) -> int:
    """Within a transaction, delete the duplicates in each session that may have new ones.

    Return how many texts `restore_texts` restored from them.
    """
    due = [session for (session,) in connection.execute("SELECT session FROM past WHERE due")]
    restored = sum(
        _remove_in(connection, each) for each in due if _has_live_and_imported(connection, each)
    )
    connection.execute("UPDATE past SET due = 0 WHERE due")
    return restored


def restore_texts(connection: sqlite3.Connection, uid: str, other_body: str | bytes) -> int:
    """Restore a turn's truncated prompt and answer from another copy of it. Return how many."""
    restored, other = 0, msgspec.json.decode(other_body)
    for name in content.TURN_TEXTS:
        select = f"SELECT json_extract(body, '$.{name}') FROM entries WHERE uid = ?"
        for (stored,) in connection.execute(select, (uid,)).fetchall():
            if content.restores(other.get(name), stored):
                update = f"UPDATE entries SET body = json_set(body, '$.{name}', ?) WHERE uid = ?"
                restored += connection.execute(update, (other[name], uid)).rowcount
    return restored


def _has_live_and_imported(connection: sqlite3.Connection, session: str) -> bool:
    select = f"""SELECT uid GLOB '{PAST}*' FROM entries WHERE session = ?1 AND event IS NOT NULL
        UNION SELECT uid GLOB '{PAST}*' FROM usage WHERE session = ?1"""
    return len(connection.execute(select, (session,)).fetchall()) == 2


def _remove_in(connection: sqlite3.Connection, session: str) -> int:
    run, restored = connection.execute, 0
    facts = [_EventKey(*row) for select in (_ENTRIES, _CALLS) for row in run(select, (session,))]
    past = [fact for fact in facts if fact.uid.startswith(PAST)]
    live = [fact for fact in facts if not fact.uid.startswith(PAST)]
    if not live:
        return 0
    first, last = min(f.time for f in live) - SLACK, max(f.time for f in live) + SLACK
    gone = {f.uid for f in past if f.event in _IMPLIED and first <= f.time <= last}
    unpaired = [
        f for f in live if not run("SELECT 1 FROM twins WHERE live = ?", (f.uid,)).fetchall()
    ]
    for old, new in _pairs([f for f in past if f.uid not in gone], unpaired, first, last):
        gone.add(old.uid)
        if old.event in content.TURN_EVENT_NAMES:
            [(body,)] = run("SELECT body FROM entries WHERE uid = ?", (old.uid,)).fetchall()
            restored += restore_texts(connection, new.uid, body)
        if old.event != _CALL or _correct_figures(connection, old.uid, new.uid):
            run("INSERT OR IGNORE INTO twins VALUES (?, ?)", (old.uid, new.uid))
    for table in ("entries", "usage"):
        connection.executemany(f"DELETE FROM {table} WHERE uid = ?", zip(gone))
    return restored


def _pairs(
    past: list[_EventKey], live: list[_EventKey], first: int, last: int
) -> Iterator[tuple[_EventKey, _EventKey]]:
    """Pair by id, and what is left by likeness, for a host whose hooks name no ids."""

    def identity(fact: _EventKey) -> tuple[Any, ...]:
        return fact.event, fact.subject, fact.event == "AfterFileEdit" and fact.likeness

    # A sub-agent that is woken runs again under the same id.
    by_id: defaultdict[tuple[Any, ...], list[_EventKey]] = defaultdict(list)
    for old in past:
        if old.subject:
            by_id[identity(old)].append(old)
    taken = set()
    alike: defaultdict[tuple[str, Any], list[_EventKey]] = defaultdict(list)
    for new in sorted(live, key=lambda fact: fact.time):
        same = by_id.get(identity(new))
        if same:
            old = min(same, key=lambda fact: abs(fact.time - new.time))
            same.remove(old)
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


def _correct_figures(connection: sqlite3.Connection, past: str, live: str) -> bool:
    """Correct a live call by its duplicate, unless that has less. Say if the count is final."""
    theirs, ours = usage.find(connection, past), usage.find(connection, live)
    assert isinstance(theirs, AfterModelCall)
    assert isinstance(ours, AfterModelCall)
    if (theirs.output_tokens or 0) < (ours.output_tokens or 0):
        return True
    figures = usage.figures_of(theirs)
    usage.store(connection, filter(None, [usage.usage_of(replace(ours, **figures))]), renew=True)
    cost = "SELECT json_extract(body, '$.cost_usd') FROM entries WHERE uid = ?"
    update = f"UPDATE entries SET body = json_set(json_patch(body, ?), '$.cost_usd', ({cost}))"
    patch = msgspec.json.encode(figures).decode()
    connection.execute(f"{update} WHERE uid = ?", (patch, past, live))
    return not theirs.partial
