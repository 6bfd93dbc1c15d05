"""The lane that writes to the journal: the events that skills saw, and all records."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec.structs import replace

from observers.dispatch.lane import Lane
from observers.events import Event, ids
from observers.events.meaning import with_command_and_paths
from observers.journal.entries import Entry, Record, Seen
from observers.redact import redact, redact_event, redact_text
from observers.util import log
from observers.util.presence import Presence
from observers.util.values import as_text, freeze

if TYPE_CHECKING:
    from observers.journal.writer import Writer

Tap = Callable[[Entry], object]
#: A skill's location, and the key that it gave a notification.
SkillKey = tuple[str, str]


class Notifies(Protocol):
    """What delivers notifications. It is called on the skill's thread."""

    def deliver(self, record: Record, host: str | None, key: SkillKey | None) -> None: ...

    def dismiss(self, key: SkillKey) -> bool: ...


class Recorder(Lane[Entry]):
    """Passes entries, in order, to the journal and to a `tap` such as the output of `replay`."""

    batch_size = 2000

    def __init__(self, project: str, writer: "Writer | None", tap: Tap | None = None) -> None:
        super().__init__("journal")
        self.project = project
        self.writer = writer
        self._tap = tap
        #: Gets each record of kind `notification`, if events are live.
        self.notifier: Notifies | None = None
        self._once = log.Once()
        self._presence: Presence | None = None
        #: How many entries never reached the journal, and how many of those a record reports.
        self.lost = self._lost_reported = 0

    def share(self, event: Event) -> Event:
        """Return the form of an event that skills, the journal and exporters get."""
        shared = redact_event(with_command_and_paths(event))
        return shared if shared.project else replace(shared, project=self.project)

    def seen(self, event: Event, skills: tuple[str, ...], size: int) -> None:
        self._add(Seen(event, skills), size)

    def record(
        self,
        scope: str,
        name: str,
        kind: str,
        data: dict[str, Any],
        event: Event | None,
        record_id: str | None = None,
        key: SkillKey | None = None,
    ) -> int:
        """Queue a record, without its secrets, and return its size. `key` is a notification's."""
        clean = redact(freeze(data))
        record = Record(
            kind=redact_text(kind),
            skill=" ".join(as_text(name).split()),
            scope=scope,
            data=clean,
            record_id=record_id or os.urandom(12).hex(),
            **self._context(event),
        )
        if record.session_id is None and isinstance(clean.get("session_id"), str):
            # A record made outside the session, at an unload say, must still be purged with it.
            record = replace(record, session_id=clean["session_id"])
        size = len(msgspec.msgpack.encode(clean))
        self._add(record, size, force=kind == "dropped")
        if record.kind == "notification" and self.notifier is not None:
            host = as_text(event.host) if event and event.host else None
            self.notifier.deliver(record, host, key)
        return size

    def _context(self, event: Event | None) -> dict[str, Any]:
        """Return a record's time and ids. An inline observer's event may hold any types."""
        if event is None or not isinstance(event.timestamp, datetime):
            return {"timestamp": datetime.now(UTC), "project": self.project}
        return {
            "timestamp": event.timestamp.astimezone(UTC),
            "event_id": as_text(event.event_id),
            "session_id": event.session_id and as_text(event.session_id),
            "project": as_text(event.project or self.project),
        }

    def _add(self, entry: Entry, size: int, force: bool = False) -> None:
        if (self.writer or self._tap) and not self.put(entry, size, force=force):
            with self._changed:
                self.lost += 1
            if not self.closed:
                self._once.warn("The journal cannot keep up, and is missing entries.")

    def consume(self, batch: list[Entry]) -> None:
        if self.writer is not None:
            self._hold_presence(self.writer, batch)
            lost = self.lost
            gap = (
                [self._gap_record(lost - self._lost_reported)] if lost > self._lost_reported else []
            )
            if self.writer.write([*gap, *batch]):
                self._lost_reported = lost
            else:
                with self._changed:
                    self.lost += len(batch)
        if self._tap is not None:
            for entry in batch:
                self._tap(entry)

    def finish(self, deadline: float) -> None:
        """Store what can be stored by the deadline, and close the journal."""
        if not self.wait(deadline):
            log.warn(f"The journal is locked or slow. Entries lost: {self.backlog:,}.")
        self.close()
        self.discard()
        if self.writer is not None:
            self.writer.close()
        if self._presence is not None:
            self._presence.close()

    def _hold_presence(self, writer: "Writer", batch: list[Entry]) -> None:
        """Let `status` see whether this process runs, once it has a session of its own."""
        name = ids.own_prefix()
        if self.closed or (self._presence and self._presence.name == name):
            return
        seen = (entry.event for entry in batch if isinstance(entry, Seen))
        if any(event.session_id and event.event_id.startswith(name) for event in seen):
            if self._presence is not None:
                self._presence.close()
            self._presence = Presence(writer.path.parent, name)

    def _gap_record(self, number: int) -> Record:
        data = {"events": number, "reason": "the journal was unwritable, or could not keep up"}
        return Record(
            kind="dropped",
            skill=self.name,
            scope="host",
            data=data,
            record_id=os.urandom(12).hex(),
            **self._context(None),
        )
