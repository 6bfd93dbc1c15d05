"""Deleting the end events that an earlier replay inferred, when its recording has since grown."""

import json
from collections.abc import Iterable, Set
from pathlib import Path

from observers.journal import database

#: What follows a line's key in the ids of the events that were inferred because no line came after.
ENDING = "-end"
_TURN = "AfterConversationTurn"
_EACH = "IN (SELECT value FROM json_each(?))"


def withdraw(path: Path, keys: Iterable[str], emitted: Set[str]) -> None:
    """Erase the end events of shorter versions of a recording, and the records about them.

    `keys` are those of its lines, and `emitted` has the id of each event that it gives now.
    """
    select = "SELECT uid, event, session FROM entries WHERE uid > ?1 || '-' AND uid < ?1 || '.'"
    with database.opened(path, whole=True) as connection:
        if connection is None:
            return
        run, stale = connection.execute, {}
        for key in keys:
            stored = run(select, (key,)).fetchall()
            # A line that ended a turn and now gives nothing is a stop that a hook overruled.
            ended = any(event == _TURN and ENDING not in uid for uid, event, _ in stored)
            overruled = ended and emitted.isdisjoint(uid for uid, *_ in stored)
            for uid, _, session in stored:
                if uid not in emitted and (overruled or uid.startswith(key + ENDING)):
                    stale[uid] = session
        if not stale:
            return
        uids, sessions = json.dumps(list(stale)), json.dumps(list({*stale.values()}))
        with database.transaction(connection):
            for table in ("entries", "usage"):
                run(f"DELETE FROM {table} WHERE uid {_EACH}", (uids,))
            run(
                f"""DELETE FROM entries WHERE (session {_EACH} OR session IS NULL)
                AND record IS NOT NULL AND json_extract(body, '$.event_id') {_EACH}""",
                (sessions, uids),
            )
