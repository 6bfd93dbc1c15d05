"""The journal's two kinds of entry: events that skills saw, and records that they wrote."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from observers.events import Event
from observers.util.values import rfc3339, thaw

#: The label in `skills` that marks an event as imported by `observers import`.
IMPORTED = "host:import"
#: The prefix of the id of an event that was read from a transcript.
PAST = "past-"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Seen(msgspec.Struct, frozen=True):
    """A redacted event, and each skill that observed it, as `scope:name`."""

    event: Event
    skills: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {**self.event.to_dict(), "skills": list(self.skills)}


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A skill's redacted note, or ours about an observer: `failure`, `dropped` or `output`.

    The time, session and project are those of the event that led to it. `scope` is `host`
    for the host's own observers and hooks.
    """

    kind: str = msgspec.field(name="record")
    skill: str
    scope: str
    data: dict[str, Any]
    timestamp: datetime
    #: The same when the same code handles the same event again, so that it is stored once.
    record_id: str
    event_id: str | None = None
    session_id: str | None = None
    project: str | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = thaw(msgspec.structs.asdict(self))
        fields["timestamp"] = rfc3339(self.timestamp)
        return {"record": fields.pop("kind"), **fields}


Entry = Seen | Record


def microseconds(moment: datetime) -> int:
    """Return a time as the journal's columns hold it."""
    return (moment - _EPOCH) // _MICROSECOND


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND
