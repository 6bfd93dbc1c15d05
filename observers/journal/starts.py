"""Where a session began, which is where its agent can resume it."""

import sqlite3

_START = """SELECT json_extract(body, '$.config.cwd') FROM entries
    WHERE session = ? AND event IN ('SessionStart', 'SessionRestore') ORDER BY time, id LIMIT 1"""
_PROJECT = """SELECT * FROM (SELECT project FROM summaries WHERE session = ?1 ORDER BY hour LIMIT 1)
    UNION ALL SELECT * FROM (SELECT project FROM entries WHERE session = ?1 ORDER BY time LIMIT 1)"""


def folder_of(connection: sqlite3.Connection, session: str) -> str | None:
    """Return the folder in which a session began or, if that is not known, its project's root."""
    for select in (_START, _PROJECT):
        for (folder,) in connection.execute(select, [session]).fetchall():
            if folder and isinstance(folder, str):
                return folder
    return None
