"""Which rows of a forked thread of Codex are copies of its parent's. The copies have new times."""

import re
from datetime import datetime, timedelta

from observers.hosts.codex.rows import BODY, ROW, Body, RolloutRow
from observers.hosts.engine import lines
from observers.hosts.engine.facts import Cursor

#: Ids of this form begin with the time at which they were made.
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
#: A fork writes its copy of the parent's rows all at once.
_COPYING = timedelta(seconds=1)


def is_copy(row: RolloutRow, body: Body, cursor: Cursor) -> bool:
    """Say whether a row is the parent's. Ordinals and ids are believed before the clock is."""
    memory = cursor.memory
    thread = memory.get("thread", "")
    if "copy" not in memory:
        return body.thread_id in memory["parents"]
    own_from, forked_at = memory["copy"]
    if own_from is not None and row.ordinal is not None:
        copied = bool(row.ordinal < own_from)
    elif body.thread_id == thread and not body.turn_id:
        return False  # The fork's own settings may come before the copies.
    elif body.turn_id and not body.thread_id and _are_timed(body.turn_id, thread):
        copied = body.turn_id[:13] < thread[:13]
        memory["copy"] = [own_from, None]
    elif named := body.thread_id or (body.type == "task_started" and _thread_of_turn(cursor)):
        copied = named != thread
        memory["in_copied_turn"] = True
    elif memory.get("in_copied_turn") and body.type != "task_started":
        copied = True
    elif forked_at and cursor.at:
        copied = cursor.at - datetime.fromisoformat(forked_at) < _COPYING
    else:
        copied = True
    if not copied:
        del memory["copy"]
    return copied


def _are_timed(*ids: str) -> bool:
    return all(map(_TIMED_ID.match, ids))


def _thread_of_turn(cursor: Cursor) -> str | None:
    """Return the thread that a later row of the turn at `cursor` names, if one does."""
    ahead = Cursor(cursor.path, cursor.offset)
    for row in lines.rows(ahead, ROW):
        body = lines.part(ahead, row.payload, BODY) if row.payload else None
        if body and body.type == "task_started":
            break
        if body and body.thread_id and body.turn_id:
            return body.thread_id
    return None
