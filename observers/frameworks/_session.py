"""What an adapter remembers of a session from one run to the next."""

import os
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from observers.frameworks._shapes import Call

if TYPE_CHECKING:
    from observers import Runtime

# No framework says when a session ends. One that we forget only has its start sent again.
REMEMBERED = 10_000


@dataclass
class Models:
    """The model that an agent last asked for, and the one that last answered to that name."""

    asked: str | None = None
    answered: str | None = None


@dataclass
class Session:
    host: str
    id: str
    started: bool = False
    models: Models = field(default_factory=Models)
    #: The calls that wait for a person's decision, under the framework's id for the question.
    waiting: dict[str, list[Call | None]] = field(default_factory=dict)


# By runtime and not by adapter, as hosts often make a new adapter for each run.
_sessions: "WeakKeyDictionary[Runtime, OrderedDict[tuple[str, str], Session]]" = WeakKeyDictionary()


def find_session(runtime: "Runtime", host: str, session_id: object) -> Session:
    """Return the session with that id, or a new one for a run that has none."""
    if session_id is None:
        return Session(host, new_id())
    known, key = _sessions.setdefault(runtime, OrderedDict()), (host, str(session_id))
    session = known.setdefault(key, Session(*key))
    with suppress(KeyError):  # Another thread may have forgotten it just now.
        known.move_to_end(key)
    if len(known) > REMEMBERED:
        known.popitem(last=False)
    return session


def new_id() -> str:
    return os.urandom(12).hex()
