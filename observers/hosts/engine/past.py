"""Find the sessions that a host has saved, and read each as events."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from observers.events import Event
from observers.hosts.engine import transcript
from observers.hosts.engine.corrections import corrected
from observers.hosts.engine.facts import Cursor, Uncounted
from observers.hosts.engine.host import Host
from observers.hosts.engine.import_events import EventBuilder
from observers.hosts.engine.transcript import Dated

#: A session that has written nothing for this long is taken to be over.
IDLE = timedelta(hours=1)
#: Raise it when transcripts come to give other events, so that each is imported once more.
_READING = 2


class Source(Struct, frozen=True):
    """A session's main transcript. Its size and time cover those that belong with it."""

    #: It stays the same when the file is moved, archived or compressed.
    key: str
    path: str
    size: int
    modified: float


class Past(Struct, frozen=True):
    """The result of reading one `Source`."""

    #: In the order of time, with the session's folder as their `project`.
    events: list[Event]
    #: Why some or all of it could not be read.
    problem: str | None
    #: Whether the session is over. If not, what is open stays open, and a later read may end it.
    finished: bool


def sources(host: Host, home: Path, environ: Mapping[str, str]) -> list[Source]:
    """List a host's history, the oldest first, and open none of it.

    Of several copies of one file, only the one that was written last is listed.
    """
    if host.reader is None or host.reader.find is None:
        return []
    found = []
    for path in host.reader.find(home, environ):
        size, modified = 0, 0.0
        for file in (path, *host.reader.related(path).values()):
            with suppress(OSError):
                status = os.stat(file)
                size, modified = size + status.st_size, max(modified, status.st_mtime)
        name = os.path.basename(path).partition(".json")[0]
        found.append(Source(f"{name} {_READING}", path, size, modified))
    found.sort(key=lambda source: (source.modified, source.size, source.path))
    latest = {source.key: source for source in found}
    return [source for source in found if latest[source.key] is source]


def read(host: Host, paths: Sequence[str], now: datetime) -> list[Past]:
    """Read whole sources. A damaged file gives the events that can be read.

    An event has the same id on every reading, and so has a fork's copy of it.
    """
    if host.reader is None:
        return [Past([], f"{host.title}'s transcripts cannot be read", True) for _ in paths]
    cursors = [{"": Cursor(path)} for path in paths]
    facts = [list(transcript.read(host.reader, each)) for each in cursors]
    return [_build(host, *pair, now) for pair in zip(cursors, facts, strict=True)]


def _build(host: Host, cursors: dict[str, Cursor], facts: list[Dated], now: datetime) -> Past:
    main, builder = cursors[""], EventBuilder(host)
    for at, agent_id, fact in corrected(facts):
        builder.take(at, agent_id, fact)
    over = builder.latest is None or now - builder.latest > IDLE
    if over and any(cursor.incomplete for cursor in cursors.values()):
        builder.take(None, None, Uncounted())
    events = builder.finish(over=over)
    problem = main.problem
    understood = main.recognized or any(not isinstance(each[2], Uncounted) for each in facts)
    if main.offset and not understood:
        problem = "its format is unknown"
    for cursor in cursors.values():
        if cursor.problem and not problem:
            problem = f"{os.path.basename(cursor.path)}: {cursor.problem}"
    return Past(events, problem, finished=not builder.session.started)
