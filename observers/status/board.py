"""Every live session, from the journal and the agents' processes. It changes no entry."""

import sqlite3
from collections.abc import Container
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import asdict

from observers.config import read_config
from observers.daemon.layout import Layout
from observers.journal import database, schema, status_queries
from observers.journal.reader import Query
from observers.journal.spending import spending
from observers.prices import Prices, Spending
from observers.status import agents
from observers.status.agents import Agent
from observers.status.doing import Doing, Question, State, doing
from observers.util import files, git, presence
from observers.util.folders import Folders
from observers.util.values import rfc3339

#: A session whose process we cannot see may have been killed. After so long a silence we say that
#: it may not be at work, and after so long we leave it out.
DOUBTED_AFTER, FORGOTTEN_AFTER = timedelta(minutes=1), timedelta(hours=1)
ANSWER_UNSEEN = "the agent does not say when you answer, so the call may be running"
PROCESS_UNSEEN = "its process cannot be seen and has gone quiet, so it may have ended"
_ORDER = get_args(State)


class SessionStatus(Struct, kw_only=True):
    session_id: str
    host: str | None
    project: str | None
    branch: str | None
    state: State
    since: datetime
    prompt: str | None
    activity: str | None
    cost_usd: float | None
    known_cost_usd: float | None
    #: Why `state` may be wrong, if it may.
    doubt: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"since": rfc3339(self.since)}


class _Read(NamedTuple):
    mark: object
    doing: Doing
    #: `None` until it has been added up.
    spent: Spending | None = None


class Board:
    """A further look reads only what has changed. `ended` adds the sessions that ended today."""

    def __init__(
        self, folders: Folders, *, ended: bool = False, projects: Container[str] | None = None
    ) -> None:
        self._journal, self._checkpoint = folders.journal_file, Layout(folders).checkpoint
        self._folders = folders
        self._prices = Prices({})
        self._programs: dict[str, bool] = {}
        self._ended, self._projects = ended, projects
        self._agents: dict[str, Agent] = {}
        self._over: set[str] = set()
        self._read: dict[str, _Read] = {}
        self._stamps: list[object] = [None, None]
        #: What the last look could not find out.
        self.warnings: list[str] = []

    def look(self) -> list[SessionStatus]:
        """Return the sessions: first those that wait, and of those the one that has the longest."""
        now, midnight = datetime.now(UTC), datetime.combine(date.today(), time()).astimezone(UTC)
        paths = (self._journal, f"{self._journal}-wal", self._checkpoint, self._folders.config_file)
        self._programs = presence.find(self._folders.state)
        stamp = [files.stamp(path) for path in paths]
        # A write to the journal shows in its file a moment before it can be read, so look twice.
        if self._stamps != [stamp, stamp]:
            self._refresh(now, midnight)
            self._stamps = [self._stamps[1], stamp]
        sessions = [
            session
            for name, read in self._read.items()
            if self._projects is None or read.doing.project in self._projects
            if (session := self._session(name, read, now))
            if _is_live(session.state) or (self._ended and session.since >= midnight)
        ]
        return sorted(sessions, key=_place)

    def _refresh(self, now: datetime, midnight: datetime) -> None:
        self.warnings = []
        self._follow_prices()
        try:
            self._agents, self._over = agents.read(self._checkpoint)
        except (OSError, ValueError) as error:
            self._agents, self._over = {}, set()
            self.warnings.append(f"{self._checkpoint} cannot be read, so no process is: {error}")
        names = {
            name
            for name, agent in self._agents.items()
            if agent.is_alive()
            or agent.seen >= (midnight if self._ended else now - FORGOTTEN_AFTER)
        }
        with database.opened(self._journal) as connection:
            if connection is None:
                self._read = {}
            else:
                connection.execute("BEGIN")
                since = now - (timedelta(days=1) if self._programs else FORGOTTEN_AFTER)
                names |= status_queries.heard_since(connection, since)
                names |= {name for name, read in self._read.items() if self._lasts(read.doing, now)}
                if self._ended:
                    names |= status_queries.ended_since(connection, midnight)
                found = {name: self._read_one(connection, name) for name in names}
                self._read = {name: read for name, read in found.items() if read}
                connection.execute("COMMIT")
                self._add_up(connection)
        missing = (agent for name, agent in self._agents.items() if name not in self._read)
        if any(agent.is_alive() for agent in missing):
            self.warnings.append(
                "The journal has nothing yet of a running agent. "
                "If that lasts, run `observers doctor`."
            )

    def _lasts(self, said: Doing, now: datetime) -> bool:
        return _is_live(said.state) and (_is_recent(said, now) or said.sender in self._programs)

    def _read_one(self, connection: sqlite3.Connection, name: str) -> _Read | None:
        mark = status_queries.mark(connection, name)
        if (known := self._read.get(name)) and known.mark == mark:
            return known
        if not (events := list(status_queries.tail(connection, name))):
            return None
        return _Read(mark, doing(events))

    def _follow_prices(self) -> None:
        overrides = read_config(self._folders.config_file)[0].prices
        if overrides != self._prices.overrides:
            self._prices = Prices(overrides)
            self._read = {name: read._replace(spent=None) for name, read in self._read.items()}

    def _add_up(self, connection: sqlite3.Connection) -> None:
        if schema.version(connection) < schema.VERSION:  # As on a full disk, so usage is missing.
            return
        for name, read in self._read.items():
            if read.spent is None:
                spent = spending(connection, Query(session=name), self._prices)
                self._read[name] = read._replace(spent=spent.get(None, Spending()))

    def _session(self, name: str, read: _Read, now: datetime) -> SessionStatus | None:
        said, agent = read.doing, self._agents.get(name)
        session = SessionStatus(
            session_id=name,
            host=said.host,
            project=said.project,
            branch=said.branch,
            state=said.state,
            since=said.since,
            prompt=said.prompt,
            activity=said.activity,
            cost_usd=read.spent.cost if read.spent else None,
            known_cost_usd=read.spent.known_cost if read.spent else None,
        )
        if not _is_live(said.state):
            return session
        alive = agent.is_alive() if agent else self._programs.get(said.sender)
        if alive is False or (alive is None and name in self._over):
            session.state, session.since = "ended" if alive is None else "crashed", said.last_heard
            return session
        if not alive and not _is_recent(said, now):
            return None
        session.branch = (said.project and git.branch(said.project)) or said.branch
        _note_questions(session, said.questions, agent)
        if not alive and session.state != "idle" and now - said.last_heard > DOUBTED_AFTER:
            session.doubt = PROCESS_UNSEEN
        return session


def _note_questions(session: SessionStatus, questions: list[Question], agent: Agent | None) -> None:
    """Make a session wait for its oldest open question, and first for one that is surely open."""
    unsure = None
    for question in questions:
        # The daemon looks for this too, but leaves when a dialog has been open for long.
        if agent and (began := agent.running_since(question.call_id)):
            session.since = max(session.since, began.replace(microsecond=0))
        elif _answer_would_show(question, agent, session.host):
            break
        else:
            unsure = unsure or question
    else:
        if unsure is None:
            return
        question, session.doubt = unsure, ANSWER_UNSEEN
    session.state, session.since, session.activity = "waiting", question.at, question.activity


def _answer_would_show(question: Question, agent: Agent | None, host: str | None) -> bool:
    if question.answer_shows or (agent and agent.shows(question.call_id)):
        return True
    from observers.hosts import DIALECTS, HOSTS

    if host in HOSTS:
        return HOSTS[host].gives("PermissionResolved") == "direct"
    return host not in DIALECTS


def _is_live(state: State) -> bool:
    return state not in ("crashed", "ended")


def _is_recent(said: Doing, now: datetime) -> bool:
    return now - said.last_heard < FORGOTTEN_AFTER


def _place(session: SessionStatus) -> tuple[object, ...]:
    when = session.since.timestamp()
    oldest_first = session.state in ("waiting", "working")
    return _ORDER.index(session.state), when if oldest_first else -when, session.session_id
