"""The table `texts`: for each entry that `search` looks in, its text, folded for comparing.

It is a tenth of the journal, so it is quick to scan. It only narrows a search: every match is then
read from its entry. Triggers delete a row with its entry, and set its text to null when the entry
changes, which makes it a candidate for every search until `refresh` has run.
"""

import re
import sqlite3
from collections.abc import Sequence
from typing import Any, Literal

from observers.config import Content
from observers.events import (
    AfterConversationTurn,
    AfterFileEdit,
    AfterToolExecution,
    BeforeConversationTurn,
    BeforeToolExecution,
    Event,
)
from observers.journal import batches
from observers.journal.bodies import decode_event
from observers.journal.content import PREVIEW_CHARS, WITHHELD
from observers.util.matching import fold
from observers.util.values import as_text

Field = Literal["prompt", "response", "command", "path"]

_FIELDS: dict[type[Event], tuple[Field, ...]] = {
    BeforeConversationTurn: ("prompt",),
    AfterConversationTurn: ("prompt", "response"),
    BeforeToolExecution: ("command",),
    AfterToolExecution: ("command",),
    AfterFileEdit: ("path",),
}
#: The names of those events, as an SQL list.
EVENTS = str(tuple(kind.__name__ for kind in _FIELDS))
_CUT_MARK = re.compile(r"\[cut: \d+ more \w+[^\]]*\]")
_INSERT = """INSERT OR IGNORE INTO texts SELECT id, column2, column3
    FROM (VALUES {rows}) CROSS JOIN entries ON uid = column1
    WHERE id > column4"""


def texts_of(event: Event) -> list[tuple[Field, str]]:
    """Return the texts of an event that are searched, without our marks of what is left out."""
    found = []
    for field in _FIELDS.get(type(event), ()):
        value = getattr(event, field)
        # A turn that an agent gives itself repeats the prompt of an earlier one.
        if not value or value == WITHHELD or (field == "prompt" and _is_agents_own(event)):
            continue
        text = value if type(value) is str else as_text(value)
        found.append((field, _CUT_MARK.sub(" ⋯ ", text) if "[cut: " in text else text))
    return found


def folded_text(event: Event, body: bytes, content: Content) -> bytes | None:
    """Return the `text` for an event that is stored as `body`, if it has any."""
    fields = _FIELDS.get(type(event))
    if fields is None:
        return None
    if content != "off":
        # The usual case, and the import's time depends on it: short texts are stored as they are.
        text = getattr(event, fields[0])
        if len(fields) == 1 and type(text) is str and len(text) <= PREVIEW_CHARS:
            return _folded(event) or None
    return _folded(decode_event(type(event).__name__, body)) or None


def store(
    connection: sqlite3.Connection, rows: Sequence[tuple[str, int, bytes]], last_old_id: int
) -> None:
    """Add a text, given with its entry's uid and time, for each entry that is new."""
    batches.execute(connection, _INSERT, [(*row, last_old_id) for row in rows])


def refresh(connection: sqlite3.Connection) -> None:
    """Store the texts of the entries that have changed."""
    store_from_entries(connection, "id IN (SELECT id FROM texts WHERE text IS NULL)")


def store_from_entries(connection: sqlite3.Connection, condition: str, *parameters: int) -> None:
    """Store the texts of the entries that fit an SQL condition."""
    select = f"""SELECT id, time, event, CAST(body AS BLOB) FROM entries
        WHERE {condition} AND event IN {EVENTS}"""
    rows = [
        (number, time, _folded(decode_event(name, body)))
        for number, time, name, body in connection.execute(select, parameters)
    ]
    batches.execute(connection, "REPLACE INTO texts VALUES {rows}", rows)


def _folded(event: Event | None) -> bytes:
    # No argument of a command has a NUL, so no search matches across two fields.
    return "\0".join([fold(text) for _, text in texts_of(event)]).encode() if event else b""


def _is_agents_own(turn: Any) -> bool:
    return bool(turn.origin == "agent")
