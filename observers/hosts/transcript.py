"""Reading a host's transcript, a little more each time, for what its hooks leave out."""

import os
import stat
from collections.abc import Callable, Iterator
from datetime import timedelta

from observers.hosts.payload import Payload, parse
from observers.hosts.state import Cursor, Outcome, Session, Usage

#: A hook's time is its file's, and the clock that stamps files runs up to a tick behind.
TICK = timedelta(milliseconds=10)


def follow(session: Session, agent_id: str | None, path: str) -> None:
    """Note where an agent's transcript is. One that has only moved is not read again."""
    cursor = session.cursors.setdefault(agent_id or "", Cursor(path))
    if cursor.path != path:
        if os.path.exists(cursor.path):
            cursor.offset = 0
        cursor.path = path


def catch_up(session: Session, read_row: Callable[[Payload], str | Usage | Outcome | None]) -> None:
    """Move what is new in a session's transcripts to its `usage` and `outcomes`."""
    for agent_id, cursor in session.cursors.items():
        for row in _new_rows(cursor):
            found, at = read_row(row), row.time("timestamp")
            if isinstance(found, str):
                cursor.turn_id = found
            elif found is None or (at and session.since and at < session.since):
                continue
            elif isinstance(found, Outcome):
                session.outcomes[found.subject] = found
            elif found.call_id not in session.completed:
                found.at, found.agent_id = at, agent_id or None
                found.turn_id = found.turn_id or cursor.turn_id
                # A request has a row for each part of its answer. The last has the full count.
                session.usage[found.call_id] = found


def _new_rows(cursor: Cursor) -> Iterator[Payload]:
    try:
        status = os.stat(cursor.path)
        if not stat.S_ISREG(status.st_mode) or status.st_size == cursor.offset:
            return
        if status.st_size < cursor.offset:
            # It was rewritten, and we cannot tell which of its rows have been counted.
            cursor.offset = status.st_size
        with open(cursor.path, "rb") as file:
            file.seek(cursor.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                cursor.offset += len(line)
                try:
                    yield Payload(parse(line))
                except ValueError:
                    continue
    except (OSError, ValueError):
        return
