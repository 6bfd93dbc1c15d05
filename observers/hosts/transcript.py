"""Transcripts as a source of facts, read a little further each time."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from observers.hosts.payload import Payload, parse
from observers.hosts.state import Cursor, Outcome, Session, Usage

#: What a row says, after the time at which it was written.
Fact = tuple[datetime | None, Usage | Outcome]
#: Yields the facts in one host's lines, and keeps in the cursor what later lines depend on.
Reader = Callable[[Iterable[bytes], Cursor], Iterator[Fact]]


def read(reader: Reader, cursor: Cursor) -> Iterator[Fact]:
    """Yield the facts in the whole lines after `cursor`, and move it past them.

    A file that is missing, unreadable or not a regular one has none.
    """
    return reader(_new_lines(cursor), cursor)


def rows(lines: Iterable[bytes]) -> Iterator[Payload]:
    """Yield the lines that are JSON."""
    for line in lines:
        with suppress(ValueError):
            yield Payload(parse(line))


def follow(session: Session, agent_id: str | None, path: str) -> None:
    """Note where an agent's transcript is. One that has only moved is not read again."""
    cursor = session.cursors.setdefault(agent_id or "", Cursor(path))
    if cursor.path != path:
        if os.path.exists(cursor.path):
            cursor.offset = 0
        cursor.path = path


def catch_up(reader: Reader, session: Session) -> None:
    """Move what is new in a live session's transcripts to its `usage` and `outcomes`."""
    for agent_id, cursor in session.cursors.items():
        for at, found in read(reader, cursor):
            if at and session.since and at < session.since:
                continue
            if isinstance(found, Outcome):
                session.outcomes[found.subject] = found
            elif found.call_id not in session.completed:
                found.at, found.agent_id = at, agent_id or None
                # A request has a row for each part of its answer. The last has the full count.
                session.usage[found.call_id] = found


def _new_lines(cursor: Cursor) -> Iterator[bytes]:
    with suppress(OSError, ValueError):
        status = os.stat(cursor.path)
        if not stat.S_ISREG(status.st_mode) or status.st_size == cursor.offset:
            return
        # If it has shrunk it was rewritten, and we cannot tell which rows have been counted.
        cursor.offset = min(cursor.offset, status.st_size)
        with open(cursor.path, "rb") as file:
            file.seek(cursor.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                cursor.offset += len(line)
                yield line
