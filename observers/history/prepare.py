"""Converting imported events to journal rows, priced and redacted as live events are."""

import time
from datetime import datetime
from functools import cache
from itertools import chain, islice

from msgspec.structs import force_setattr, replace

from observers import events
from observers.config import Config
from observers.events import Event, codec
from observers.journal.entries import IMPORTED, PAST, Seen
from observers.journal.imports import TranscriptRows, TranscriptState
from observers.journal.rows import EntryRow, row_of
from observers.paths import Project, recorded_root
from observers.prices import Meter
from observers.redact import Cache, redact_event
from observers.runtime.survey import survey
from observers.util import identity

_STARTS = (events.SessionStart, events.SessionRestore)


class Preparer:
    """Makes the rows. It reads which skills are active, and runs none of them."""

    def __init__(self, here: Project, config: Config) -> None:
        self._content = config.content
        self._meter = Meter(config.prices, imported=True)
        self._origin = {"user": identity.user(), "machine": identity.machine()}
        self._root = cache(lambda cwd: cwd and recorded_root(cwd, here.folders.home))
        active = [s.skill for s in survey(here, ("system", "user")).statuses if s.state == "active"]
        # As with live events, the journal takes only what some skill has declared.
        self._declared = {kind for skill in active for kind in skill.hooks}
        # A report works out from these what the system skills would have recorded.
        self._labels = {
            kind: (*(s.label for s in active if s.bundled and kind in s.hooks), IMPORTED)
            for kind in events.ALL
        }

    def parts(
        self, read: list[tuple[TranscriptState, list[Event]]], since: datetime | None
    ) -> list[TranscriptRows]:
        """Return the rows of each transcript.

        In the given events, `project` is the agent's cwd. That and their ids are changed in place.
        """
        self._meter.forget()
        wanted = [self._select_and_locate(found, since) for _, found in read]
        rows = iter(self.rows([*chain(*wanted)]))
        return [
            TranscriptRows(state, [*islice(rows, len(found))], [event.turn_id for event in found])
            for (state, _), found in zip(read, wanted, strict=True)
        ]

    def _select_and_locate(self, found: list[Event], since: datetime | None) -> list[Event]:
        placed = [
            event
            for event in found
            if type(event) in self._declared and (since is None or event.timestamp >= since)
        ]
        for event in placed:
            force_setattr(event, "event_id", PAST + event.event_id)
            force_setattr(event, "project", self._root(event.project))
        return [replace(e, **self._origin) if type(e) in _STARTS else e for e in placed]

    def rows(self, found: list[Event]) -> list[EntryRow]:
        """Return the row of each event, priced and redacted."""
        priced = [self._meter.price(event) for event in found]
        done, now = Cache(), time.time_ns() // 1000
        redacted = [_redact(event, done) for event in priced]
        return [self._row(event, now) for event in redacted]

    def _row(self, event: Event, now: int) -> EntryRow:
        labels, prices = self._labels[type(event)], self._meter.prices
        try:
            return row_of(Seen(event, labels), self._content, now, prices)
        except (UnicodeEncodeError, RecursionError):
            return row_of(
                Seen(redact_event(_made_encodable(event)), labels), self._content, now, prices
            )


def _redact(event: Event, done: Cache) -> Event:
    try:
        return redact_event(event, done)
    except RecursionError:
        return redact_event(_made_encodable(event))


def _made_encodable(event: Event) -> Event:
    return codec.decode(type(event), codec.encode_anyhow(event))
