"""Reading and erasing the journal. Faults are `ObserversError`, and no journal is an empty one."""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from observers.journal import database

Row = dict[str, Any]
_decode = msgspec.json.Decoder(Row).decode


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """Which entries are meant. Each field that is set narrows it."""

    #: As `scope:name`.
    skill: str | None = None
    #: Canonical event names and record kinds. An entry may fit either.
    events: tuple[str, ...] = ()
    records: tuple[str, ...] = ()
    session: str | None = None
    project: str | None = None
    since: datetime | None = None
    before: datetime | None = None

    def where(self) -> tuple[str, list[Any]]:
        """Return an SQL condition on `entries`, and its parameters."""
        # With a session, the unary plus keeps SQLite on that index and off the one on time.
        when = "+time" if self.session else "time"
        terms: dict[str, Any] = {
            "instr(skills, ?)": self.skill and f"\n{self.skill}\n",
            "session = ?": self.session,
            "project = ?": self.project,
            f"{when} >= ?": self.since and database.microseconds(self.since),
            f"{when} < ?": self.before and database.microseconds(self.before),
        }
        terms = {term: value for term, value in terms.items() if value is not None}
        conditions, parameters = list(terms), list(terms.values())
        if self.events or self.records:
            events, records = (", ".join("?" * len(names)) for names in (self.events, self.records))
            conditions.append(f"(event IN ({events}) OR record IN ({records}))")
            parameters += [*self.events, *self.records]
        return " AND ".join(conditions) or "1", parameters


class Health(msgspec.Struct):
    """What has gone wrong for one observer."""

    failures: int = 0
    dropped: int = 0
    last_failure: str | None = None
    last_failure_at: str | None = None


def read(path: Path, query: Query) -> Iterator[Row]:
    """Yield entries in their JSON form, oldest first. An event names its observers in `skills`."""
    return _select(path, query, "ORDER BY time, id")


def follow(path: Path, query: Query, interval: float = 0.02) -> Iterator[Row]:
    """Yield what `read` does, and then each new entry as it is stored, for ever."""
    last = _last_id(path)
    yield from _select(path, query, f"AND id <= {last} ORDER BY time, id")
    while True:
        newest = _last_id(path)
        if newest == last:
            time.sleep(interval)
            continue
        last = 0 if newest < last else last  # The file was replaced.
        yield from _select(path, query, f"AND id > {last} AND id <= {newest} ORDER BY id")
        last = newest


def has(path: Path, query: Query) -> bool:
    return bool(list(_select(path, query, "LIMIT 1")))


def skill_labels(path: Path, name: str) -> set[str]:
    """Return each `scope:name` under which a skill of this name is in the journal."""
    labels = (f"{scope}:{name}" for scope in ("system", "user", "project", "host"))
    return {label for label in labels if has(path, Query(skill=label))}


def health(path: Path, query: Query, project: str | None = None) -> dict[str, Health]:
    """Count failures and drops by `scope:name`, and for project skills in `project` alone."""
    found: dict[str, Health] = {}
    for row in _select(path, query, "AND record IN ('failure', 'dropped') ORDER BY time, id"):
        if project and row["scope"] == "project" and row["project"] != project:
            continue
        tally = found.setdefault(f"{row['scope']}:{row['skill']}", Health())
        data = row["data"]
        if row["record"] == "failure":
            tally.failures += 1
            tally.last_failure, tally.last_failure_at = str(data.get("error")), row["timestamp"]
        elif isinstance(data.get("events"), int):
            tally.dropped += data["events"]
    return found


def purge(path: Path, query: Query) -> int | None:
    """Erase entries, from the file's free pages and its log too, and return how many.

    If all are to go and SQLite cannot do it, the file is deleted and the count is `None`.
    """
    condition, parameters = query.where()
    try:
        with database.opened(path) as connection:
            if connection is None:
                return 0
            deleted = connection.execute(f"DELETE FROM entries WHERE {condition}", parameters)
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return deleted.rowcount
    except database.Unusable:
        if query != Query():
            raise
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return None


def _select(path: Path, query: Query, rest: str) -> Iterator[Row]:
    with database.opened(path) as connection:
        if connection is None:
            return
        condition, parameters = query.where()
        select = f"SELECT event, skills, body FROM entries WHERE {condition} {rest}"
        for event, skills, body in connection.execute(select, parameters):
            row = _decode(body)
            if event:
                row["skills"] = skills[1:-1].split("\n")
            yield row


def _last_id(path: Path) -> int:
    with database.opened(path) as connection:
        found = connection and connection.execute("SELECT seq FROM sqlite_sequence").fetchone()
        return found[0] if found else 0
