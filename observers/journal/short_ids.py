"""The start of a session's id that is enough to name it in `show` and `--session`."""

import sqlite3

_SHORTEST = 8
# The ids that sort next to an id share the most with it.
_NEIGHBOURS = " UNION ".join(
    f"SELECT {nearest}(session) FROM {table} WHERE session {side} ?1"
    for table in ("entries", "summaries")
    for nearest, side in (("max", "<"), ("min", ">"))
)


def short_id(connection: sqlite3.Connection, session: str) -> str:
    """Return a prefix that no other session in the journal has. Some ids begin with a time."""
    others = connection.execute(_NEIGHBOURS, [session]).fetchall()
    size = _SHORTEST
    while size < len(session) and any(o and o.startswith(session[:size]) for (o,) in others):
        size += 1
    return session[:size]
