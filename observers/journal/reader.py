"""Reading the journal. Faults are `ObserversError`, and no journal is an empty one."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from observers.events import Event
from observers.journal import damage, database, summaries, usage
from observers.journal.bodies import decode_event, decode_json_form
from observers.journal.entries import IMPORTED, Record, microseconds, moment
from observers.journal.purged import key_of

JsonEntry = dict[str, Any]
_decode = msgspec.json.Decoder(JsonEntry).decode
_decode_record = msgspec.json.Decoder(Record).decode
_LAST_ID = "SELECT seq FROM sqlite_sequence WHERE name = 'entries'"
_FAILED_OR_DROPPED = "AND record IN ('failure', 'dropped')"
#: How many entries are read under one snapshot of the journal.
_PAGE = 500


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """A filter on entries. Each field that is set narrows it."""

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
            f"{when} >= ?": self.since and microseconds(self.since),
            f"{when} < ?": self.before and microseconds(self.before),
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

    def covers(self, session: str | None, project: str | None, time: datetime) -> bool:
        """Say whether something of this origin and time matches, ignoring kind and skill."""
        return (
            self.session in (None, session)
            and (self.project is None or project in (self.project, *self.worktrees))
            and (self.since is None or time >= self.since)
            and (self.before is None or time < self.before)
        )


class Health(msgspec.Struct):
    """What has gone wrong for one observer."""

    failures: int = 0
    dropped: int = 0
    last_failure: str | None = None
    last_failure_at: str | None = None


def read(path: Path, query: Query) -> Iterator[JsonEntry]:
    """Yield entries in their JSON form, oldest first. An event names its observers in `skills`."""
    return _in_order(path, query)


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
    statement = f"SELECT {columns} FROM entries WHERE {condition} ORDER BY time, id"
    with database.opened(path) as connection:
        if connection is None:
            return
        connection.execute("BEGIN")
        for run in runs:
            for name, skills, body in connection.execute(statement, run):
                yield _decode_entry(name, body), skills


def _decode_entry(event: str | None, body: bytes) -> Event | Record | None:
    with suppress(msgspec.DecodeError, RecursionError):
        if entry := decode_event(event, body) if event else _decode_record(body):
            return entry
    _decode_row(event, "", body)  # It raises if the entry is damaged, and not merely unknown.
    return None


def labels_in(skills: str) -> list[str]:
    """Return each `scope:name` in an entry's skills."""
    return skills[1:-1].split("\n")


def latest_session(path: Path, query: Query) -> str | None:
    """Return the session of the newest event that fits `query` and has one."""
    # The unary plus keeps SQLite on the index of times, where the first hit ends the search.
    newest = "AND +session IS NOT NULL AND event IS NOT NULL ORDER BY time DESC, id DESC LIMIT 1"
    found = list(select(path, f"SELECT session FROM entries WHERE {{}} {newest}", query))
    return found[0][0] if found else None


def host_of(path: Path, session: str) -> str | None:
    """Return the host that a session's first event names. A record names none."""
    first = """SELECT json_extract(body, '$.host') FROM entries
        WHERE {} AND event IS NOT NULL ORDER BY time LIMIT 1"""
    hosts: list[str | None] = [host for (host,) in select(path, first, Query(session=session))]
    return hosts[0] if hosts else None


def sessions_from(path: Path, prefix: str, most: int) -> list[str]:
    """Return the first sessions, in the order of their ids, whose ids start with `prefix`."""
    statement = f"{_select_by_prefix('session')} ORDER BY 1 LIMIT ?3"
    return _column(path, statement, prefix, f"{prefix}\U0010ffff", most)


def was_purged(path: Path, session: str) -> bool:
    return bool(_column(path, "SELECT 1 FROM purged WHERE key = ?", key_of(session)))


def projects(path: Path) -> list[str]:
    """Return the root of every project."""
    return _column(path, _select_by_prefix("project"), "", "\U0010ffff")


def projects_with_usage(path: Path) -> list[str]:
    """Return the roots of the projects that have used tokens. No entry is read for this."""
    return _column(path, "SELECT DISTINCT project FROM usage WHERE project NOT NULL")


def _select_by_prefix(column: str) -> str:
    statement = f"SELECT DISTINCT {column} FROM {{}} WHERE {column} BETWEEN ?1 AND ?2"
    return " UNION ".join(map(statement.format, ("entries", "summaries")))


def follow(path: Path, query: Query, interval: float = 0.05) -> Iterator[JsonEntry]:
    """Yield what `read` does, and then each new entry as it is stored, for ever."""
    last = _last_id(path)
    yield from _in_order(path, query, f"AND id <= {last}")
    while True:
        newest = _wait_for_new_id(path, last, interval)
        last = 0 if newest < last else last  # The file was replaced.
        yield from _in_order(path, query, f"AND id > {last} AND id <= {newest}", by="id")
        last = newest


def has(path: Path, query: Query) -> bool:
    return bool(list(select(path, "SELECT 1 FROM entries WHERE {} LIMIT 1", query)))


def skill_labels(path: Path, name: str) -> set[str]:
    """Return each `scope:name` under which a skill of this name is in the journal."""
    labels = (f"{scope}:{name}" for scope in ("system", "user", "project", "host"))
    return {label for label in labels if has(path, Query(skill=label))}


def health(path: Path, query: Query, project: str | None = None) -> dict[str, Health]:
    """Count failures and drops by `scope:name`, and for project skills in `project` alone."""
    found: dict[str, Health] = {}
    for row in _in_order(path, query, _FAILED_OR_DROPPED):
        if project and row["scope"] == "project" and row["project"] != project:
            continue
        counts = found.setdefault(f"{row['scope']}:{row['skill']}", Health())
        data = row["data"]
        if row["record"] == "failure":
            counts.failures += 1
            counts.last_failure, counts.last_failure_at = str(data.get("error")), row["timestamp"]
        elif isinstance(data.get("events"), int):
            counts.dropped += data["events"]
    return found


def crowded_out(path: Path, since: datetime | None = None) -> list[str]:
    """Describe whose entries were evicted from a full journal, the largest loss first."""
    query = Query(skill="host:journal", since=since)
    erased: Counter[str] = Counter()
    for row in _in_order(path, query, _FAILED_OR_DROPPED):
        data = row["data"]
        if "entries" in data:
            what = f"records of {data['of']}" if data["of"] else "events"
            what = "imported events" if data["of"] == IMPORTED else what
            erased[f"{what} in {row['project']}"] += data["entries"]
    return [
        f"The journal was full, so the {number:,} oldest {what} were erased."
        for what, number in erased.most_common()
    ]


def repairs(path: Path) -> list[JsonEntry]:
    """Return the record of each time that the journal was damaged."""
    records = _in_order(path, Query(skill="host:journal"), _FAILED_OR_DROPPED)
    return [row for row in records if "lost" in row["data"]]


def select(path: Path, statement: str, query: Query) -> Iterator[Any]:
    """Yield the rows of a statement in which `{}` stands for the query's condition."""
    condition, parameters = query.where()
    with database.opened(path) as connection:
        if connection is not None:
            yield from connection.execute(statement.format(condition), parameters)


def _in_order(path: Path, query: Query, more: str = "", by: str = "time") -> Iterator[JsonEntry]:
    """Yield entries a page at a time, and hold no snapshot of the journal meanwhile.

    The caller may wait for a pager, and `purge` cannot erase what a snapshot still shows.
    """
    condition, parameters = query.where()
    # Later pages leave out `since`, so that SQLite starts at the end of the last page.
    later, later_parameters = replace(query, since=None).where() if by == "time" else query.where()
    start = f"SELECT {by}, id, event, skills, CAST(body AS BLOB) FROM entries WHERE"
    rest = f"{more} ORDER BY {by}, id LIMIT {_PAGE}"
    with database.opened(path) as connection:
        if connection is None:
            return
        page = connection.execute(f"{start} {condition} {rest}", parameters).fetchall()
        while True:
            yield from (_decode_row(*row[2:]) for row in page)
            if len(page) < _PAGE:
                return
            statement = f"{start} {later} AND ({by}, id) > (?, ?) {rest}"
            page = connection.execute(statement, [*later_parameters, *page[-1][:2]]).fetchall()


def _decode_row(event: str | None, skills: str, body: bytes) -> JsonEntry:
    try:
        row = decode_json_form(event, body) if event else _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damage.Damaged(f"an entry is not JSON: {error}") from None
    if event:
        row["skills"] = labels_in(skills)
    return row


def _column(path: Path, statement: str, *parameters: object) -> list[Any]:
    with database.opened(path) as connection:
        return [row[0] for row in connection.execute(statement, parameters)] if connection else []


def _last_id(path: Path) -> int:
    return max(_column(path, _LAST_ID), default=0)


def _wait_for_new_id(path: Path, last: int, interval: float) -> int:
    """Wait until the last id changes, and return it. Opening costs far more than a query."""
    while True:
        with database.opened(path) as connection:
            for _ in range(20 if connection else 1):  # Then reopen, in case it was replaced.
                found = connection and connection.execute(_LAST_ID).fetchall()
                newest = found[0][0] if found else 0
                if newest != last:
                    return newest
                time.sleep(interval)


class Summary(NamedTuple):
    """The totals of one session's pruned entries."""

    session_id: str
    host: str | None
    project: str | None
    prompt: str | None
    branch: str | None
    first: datetime
    last: datetime
    events: int
    #: `turns`, `tool_calls`, `tool_errors`, `sub_agents` and `compactions`.
    counts: dict[str, int]


def pruned_usage(path: Path, query: Query) -> Iterator[usage.UsageEvent]:
    """Yield the model calls and turns whose entries were pruned, with only their figures."""
    for row in select(path, f"SELECT {usage.COLUMNS} FROM usage WHERE pruned AND {{}}", query):
        yield usage.UsageRow(*row).event()


def pruned_sessions(path: Path, query: Query) -> list[Summary]:
    """Return what was pruned of each session. A query's times are applied to the hour."""
    prompt = """(SELECT prompt FROM summaries AS s
        WHERE s.session = summaries.session AND prompt IS NOT NULL ORDER BY hour LIMIT 1)"""
    branch = """(SELECT branch FROM starts AS s
        WHERE s.session = summaries.session ORDER BY s.time DESC LIMIT 1)"""
    names = [name for name in summaries.COUNTS if name != "events"]
    statement = f"""SELECT session, max(host), max(project), {prompt}, {branch}, min(time),
            max(last), sum(events), {", ".join(f"sum({name})" for name in names)}
        FROM summaries WHERE {{}} GROUP BY session ORDER BY min(time)"""
    found = []
    for row in select(path, statement, query):
        session, host, project, prompt, branch, first, last, events, *numbers = row
        first, last = moment(first), moment(last)
        counts = dict(zip(names, numbers, strict=True))
        found.append(Summary(session, host, project, prompt, branch, first, last, events, counts))
    return found


def count_pruned(path: Path, query: Query) -> int:
    """Return how many events were pruned that a report on `query` still counts."""
    in_sessions = sum(summary.events for summary in pruned_sessions(path, query))
    others = "SELECT count(*) FROM usage WHERE pruned AND session IS NULL AND {}"
    return in_sessions + sum(number for (number,) in select(path, others, query))
