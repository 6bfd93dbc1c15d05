"""From an event of the past to its row in the journal, as if it had been observed."""

import time
from functools import cache
from typing import Any

from msgspec.structs import replace

from observers import events
from observers.config import Config
from observers.events import Event, codec
from observers.hosts import whereabouts
from observers.journal.additions import PAST
from observers.journal.entries import IMPORTED, Seen
from observers.journal.rows import Row, row_of
from observers.paths import Project
from observers.prices import Meter
from observers.redact import redact_event
from observers.runtime.survey import survey

_STARTS = (events.SessionStart, events.SessionRestore)
_Redacted = dict[int, tuple[Any, Any]]


class Preparer:
    """Reads which skills are active, and runs none of them."""

    def __init__(self, here: Project, config: Config) -> None:
        self._content = config.content
        self._meter = Meter(config.prices)
        self._origin = {"user": whereabouts.user(), "machine": whereabouts.machine()}
        self._root = cache(lambda cwd: cwd and str(Project.find(cwd, here.folders).root))
        active = [s.skill for s in survey(here, ("system", "user")).statuses if s.state == "active"]
        #: As with live events, the journal takes only what some skill has declared.
        self.declared = {kind for skill in active for kind in skill.hooks}
        # A report works out from these what the system skills would have recorded.
        self._labels = {
            kind: (*(s.label for s in active if s.bundled and kind in s.hooks), IMPORTED)
            for kind in events.ALL
        }

    def own(self, found: list[Event]) -> list[Row]:
        """Return the rows of one of this user's transcripts, whose `project` is any folder."""
        rows, redacted = [], _Redacted()
        for event in found:
            event = replace(
                event, event_id=PAST + event.event_id, project=self._root(event.project)
            )
            if type(event) in _STARTS:
                event = replace(event, **self._origin)
            try:
                rows.append(self.row(event, redacted))
            except (UnicodeEncodeError, RecursionError):
                rows.append(self.row(codec.decode(type(event), codec.encode_anyhow(event))))
        return rows

    def row(self, event: Event, redacted: _Redacted | None = None) -> Row:
        seen = Seen(redact_event(self._meter.price(event), redacted), self._labels[type(event)])
        return row_of(seen, self._content, time.time_ns() // 1000)
