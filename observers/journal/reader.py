"""Reading and erasing the journal. Faults are `ObserversError`, and no journal is an empty one."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from observers import events
from observers.events import Event
from observers.journal import database
from observers.journal.entries import IMPORTED, Record

Row = dict[str, Any]
_decode = msgspec.json.Decoder(Row).decode
_DECODERS = {kind.__name__: msgspec.json.Decoder(kind).decode for kind in events.ALL}
_decode_record = msgspec.json.Decoder(Record).decode
_LAST_ID = "SELECT seq FROM sqlite_sequence WHERE name = 'entries'"
_TROUBLES = "AND record IN ('failure', 'dropped') ORDER BY time, id"


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """Which entries are meant. Each field that is set narrows it."""

    #: As `scope:name`.
    skill: str | None = None
    #: Canonical event names and record kinds. An entry may fit either.
    events: tuple[str, ...] = ()
    records: tuple[str, ...] = ()
    session: str | None = None
    project: str | None = None
    #: Other roots that count as `project`.
    worktrees: tuple[str, ...] = ()
    since: datetime | None = None
    before: datetime | None = None

    def where(self) -> tuple[str, list[Any]]:
        """Return an SQL condition on `entries`, and its parameters."""
        # With a session, the unary plus keeps SQLite on that index and off the one on time.
        when = "+time" if self.session else "time"
        terms: dict[str, Any] = {
            "instr(skills, ?)": self.skill and f"\n{self.skill}\n",
            "session = ?": self.session,
            f"{when} >= ?": self.since and database.microseconds(self.since),
            f"{when} < ?": self.before and database.microseconds(self.before),
        }
        terms = {term: value for term, value in terms.items() if value is not None}
        conditions, parameters = list(terms), list(terms.values())
        if self.project is not None:
            conditions.append(f"project IN (?{', ?' * len(self.worktrees)})")
            parameters += [self.project, *self.worktrees]
        if self.events or self.records:
            names, kinds = (", ".join("?" * len(each)) for each in (self.events, self.records))
            conditions.append(f"(event IN ({names}) OR record IN ({kinds}))")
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


def read_entries(
    path: Path, query: Query, sessions: Sequence[str | None] | None = None
) -> Iterator[tuple[Event | Record | None, str]]:
    """Yield each entry as its type, oldest first, with its skills as `labels_in` takes them.

    An entry that this release cannot read is `None`. With `sessions`, those of each come in turn.
    """
    condition, parameters = query.where()
    if sessions is None:
        runs = [parameters]
    else:
        condition, runs = f"session IS ? AND {condition}", [[s, *parameters] for s in sessions]
    columns = "event, skills, CAST(body AS BLOB)"
    select = f"SELECT {columns} FROM entries WHERE {condition} ORDER BY time, id"
    with database.opened(path) as connection:
        if connection is None:
            return
        connection.execute("BEGIN")
        for run in runs:
            for name, skills, body in connection.execute(select, run):
                entry: Event | Record | None
                try:
                    entry = _DECODERS[name](body) if name else _decode_record(body)
                except (KeyError, msgspec.DecodeError, RecursionError):
                    entry = None
                yield entry, skills


def labels_in(skills: str) -> list[str]:
    """Return each `scope:name` in an entry's skills."""
    return skills[1:-1].split("\n")


def latest_session(path: Path, query: Query) -> str | None:
    """Return the session of the newest event that fits `query` and has one."""
    # The unary plus keeps SQLite on the index of times, where the first hit ends the search.
    newest = "AND +session IS NOT NULL AND event IS NOT NULL ORDER BY time DESC, id DESC LIMIT 1"
    found = list(_rows(path, "session", query, newest))
    return found[0][0] if found else None


def host_of(path: Path, session: str) -> str | None:
    """Return the host that a session's first event names. A record names none."""
    first = _select(path, Query(session=session), "AND event IS NOT NULL ORDER BY time LIMIT 1")
    hosts: list[str | None] = [row.get("host") for row in first]
    return hosts[0] if hosts else None


def sessions_from(path: Path, prefix: str, most: int) -> list[str]:
    """Return the first sessions, in the order of their ids, whose ids start with `prefix`."""
    select = f"{_beginning('session')} ORDER BY 1 LIMIT ?3"
    return _column(path, select, prefix, f"{prefix}\U0010ffff", most)


def projects_from(path: Path, prefix: str) -> list[str]:
    """Return the projects whose roots start with `prefix`."""
    return _column(path, _beginning("project"), prefix, f"{prefix}\U0010ffff")


def _beginning(column: str) -> str:
    select = f"SELECT DISTINCT {column} FROM {{}} WHERE {column} BETWEEN ?1 AND ?2"
    return " UNION ".join(map(select.format, ("entries", "summaries")))


def follow(path: Path, query: Query, interval: float = 0.05) -> Iterator[Row]:
    """Yield what `read` does, and then each new entry as it is stored, for ever."""
    last = _last_id(path)
    yield from _select(path, query, f"AND id <= {last} ORDER BY time, id")
    while True:
        newest = _wait_past(path, last, interval)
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
    for row in _select(path, query, _TROUBLES):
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


def crowded_out(path: Path, since: datetime | None = None) -> list[str]:
    """Say whose entries gave way in a full journal, the worst first."""
    query = Query(skill="host:journal", since=since)
    erased: Counter[str] = Counter()
    for row in _select(path, query, _TROUBLES):
        if "entries" in (data := row["data"]):
            what = f"records of {data['of']}" if data["of"] else "events"
            what = "imported events" if data["of"] == IMPORTED else what
            erased[f"{what} in {row['project']}"] += data["entries"]
    return [
        f"The journal was full, so the {number:,} oldest {what} were erased."
        for what, number in erased.most_common()
    ]


def _select(path: Path, query: Query, rest: str) -> Iterator[Row]:
    for event, skills, body in _rows(path, "event, skills, body", query, rest):
        row = _decode(body)
        if event:
            row["skills"] = labels_in(skills)
        yield row


def _rows(path: Path, columns: str, query: Query, rest: str) -> Iterator[Any]:
    condition, parameters = query.where()
    with database.opened(path) as connection:
        if connection is not None:
            select = f"SELECT {columns} FROM entries WHERE {condition} {rest}"
            yield from connection.execute(select, parameters)


def _column(path: Path, select: str, *parameters: object) -> list[Any]:
    with database.opened(path) as connection:
        return [row[0] for row in connection.execute(select, parameters)] if connection else []


def _last_id(path: Path) -> int:
    return max(_column(path, _LAST_ID), default=0)


def _wait_past(path: Path, last: int, interval: float) -> int:
    """Return the last id once it is another. To open the file costs far more than to ask it."""
    while True:
        with database.opened(path) as connection:
            for _ in range(20 if connection else 1):  # Then anew, in case it has been replaced.
                found = connection and connection.execute(_LAST_ID).fetchall()
                if (newest := found[0][0] if found else 0) != last:
                    return newest
                time.sleep(interval)
