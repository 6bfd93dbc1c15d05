"""Deleting imported events that a new reading of their transcript has replaced.

These events take their ids from their turns. A later row or a later release may divide a session
into other turns, as when a prompt proves to be a message within a turn.
"""

import sqlite3
from collections.abc import Sequence

from observers.journal.duplicates import SLACK
from observers.journal.entries import PAST
from observers.journal.rows import EntryRow

_START, _END = "BeforeConversationTurn", "AfterConversationTurn"
_NAMED_BY_TURN = (
    *(_START, _END, "AgentError", "ModelSwitch", "SkillInvoked"),
    *("BeforePluginConnect", "AfterPluginConnect"),
)
# A live event that stands for an imported one is listed with that one's id.
_STORED = f"""SELECT coalesce(past, uid), time, past NOT NULL
    FROM entries LEFT JOIN twins ON live = uid
    WHERE session = ? AND event IN {_NAMED_BY_TURN} AND json_extract(body, '$.agent_id') IS NULL
        AND coalesce(past, uid) GLOB '{PAST}*'"""


def remove(connection: sqlite3.Connection, session: str, found: Sequence[EntryRow]) -> None:
    """Delete what lies within the turns of `found`, the rows of a transcript, and is not in it.

    What lies between them stays, since the agent may have taken a turn out of its file.
    """
    uids = {row.uid for row in found}
    stored = connection.execute(_STORED, (session,))
    missing = [(uid, time, SLACK * live) for uid, time, live in stored if uid not in uids]
    turns = _turn_times(found) if missing else []
    gone = [
        uid
        for uid, time, slack in missing
        if any(start - slack <= time <= end + slack for start, end in turns)
    ]
    for table, column in (("entries", "uid"), ("usage", "uid"), ("twins", "past")):
        connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", zip(gone))


def _turn_times(found: Sequence[EntryRow]) -> list[tuple[int, int]]:
    starts = {row.uid.replace(_START, _END, 1): row.time for row in found if row.event == _START}
    return [(starts[row.uid], row.time) for row in found if row.uid in starts]
