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

    def own(self, event: Event) -> Row:
        """Return the row of an event from this user's transcript, whose `project` is a folder."""
        known: dict[str, Any] = {
            "event_id": PAST + event.event_id.removeprefix(PAST),
            "project": self._root(event.project),
        }
        if isinstance(event, events.SessionStart | events.SessionRestore):
            known |= self._origin
        event = replace(event, **known)
        try:
            return self.row(event)
        except (UnicodeEncodeError, RecursionError):
            return self.row(codec.decode(type(event), codec.encode_anyhow(event)))

    def row(self, event: Event) -> Row:
        seen = Seen(redact_event(self._meter.price(event)), self._labels[type(event)])
        return row_of(seen, self._content, time.time_ns() // 1000)
