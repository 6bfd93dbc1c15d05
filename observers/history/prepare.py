"""From an event of the past to its row in the journal, as if it had been observed."""

import time
from datetime import datetime
from functools import cache
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from observers import events
from observers.config import Config
from observers.events import Event, codec
from observers.history import spending
from observers.hosts import whereabouts
from observers.journal.additions import PAST
from observers.journal.entries import IMPORTED, Seen
from observers.journal.imports import Mark, Part
from observers.journal.lasting import PricedCall, priced_call
from observers.journal.rows import Row, row_of
from observers.paths import Project
from observers.prices import Meter, tokens_of
from observers.redact import redact_event
from observers.runtime.survey import survey

_STARTS = (events.SessionStart, events.SessionRestore)
_Redacted = dict[int, tuple[Any, Any]]


class Preparer:
    """Reads which skills are active, and runs none of them."""

    def __init__(self, here: Project, config: Config) -> None:
        self._content = config.content
        self._meter, self.pricing = Meter(config.prices), spending.pricing(config)
        self._origin = {"user": whereabouts.user(), "machine": whereabouts.machine()}
        self._root = cache(lambda cwd: cwd and str(Project.find(cwd, here.folders).root))
        active = [s.skill for s in survey(here, ("system", "user")).statuses if s.state == "active"]
        # As with live events, the journal takes only what some skill has declared.
        self._declared = {kind for skill in active for kind in skill.hooks}
        # A report works out from these what the system skills would have recorded.
        self._labels = {
            kind: (*(s.label for s in active if s.bundled and kind in s.hooks), IMPORTED)
            for kind in events.ALL
        }

    def parts(self, read: list[tuple[Mark, list[Event]]], since: datetime | None) -> list[Part]:
        """Prepare some of this user's transcripts, in whose events `project` is any folder."""
        self._meter.forget()
        wanted = [self._placed(found, since) for _, found in read]
        stored = iter(self._stored([*chain(*wanted)]))
        return [
            self._part(mark, [*islice(stored, len(found))])
            for (mark, _), found in zip(read, wanted, strict=True)
        ]

    def rows(self, found: list[Event]) -> list[Row]:
        return [row for _, row in self._stored(found)]

    def _placed(self, found: list[Event], since: datetime | None) -> list[Event]:
        placed = [
            replace(event, event_id=PAST + event.event_id, project=self._root(event.project))
            for event in found
            if type(event) in self._declared and (since is None or event.timestamp >= since)
        ]
        return [replace(e, **self._origin) if type(e) in _STARTS else e for e in placed]

    def _stored(self, found: list[Event]) -> list[tuple[Event, Row]]:
        """Return each event priced and redacted, with its row."""
        priced = [self._meter.price(event) for event in found]
        done, now = _Redacted(), time.time_ns() // 1000
        redacted = [_redact(event, done) for event in priced]
        return [self._with_row(event, now) for event in redacted]

    def _with_row(self, event: Event, now: int) -> tuple[Event, Row]:
        labels = self._labels[type(event)]
        try:
            return event, row_of(Seen(event, labels), self._content, now)
        except (UnicodeEncodeError, RecursionError):
            event = redact_event(_mended(event))
            return event, row_of(Seen(event, labels), self._content, now)

    def _part(self, mark: Mark, stored: list[tuple[Event, Row]]) -> Part:
        calls = {
            row.uid: self._usage(event, row)
            for event, row in stored
            if type(event) is events.AfterModelCall
        }
        return Part(mark, [row for _, row in stored], [e.turn_id for e, _ in stored], calls)

    def _usage(self, call: events.AfterModelCall, row: Row) -> PricedCall:
        spent = spending.spent_on(call, tokens_of(call), call.cost_usd)
        return priced_call(call, row, spent, self.pricing.stamp)


def _redact(event: Event, done: _Redacted) -> Event:
    try:
        return redact_event(event, done)
    except RecursionError:
        return redact_event(_mended(event))


def _mended(event: Event) -> Event:
    return codec.decode(type(event), codec.encode_anyhow(event))
