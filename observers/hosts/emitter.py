"""Making one session's events at one moment, with ids that derive from a key."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from observers.events import Event
from observers.hosts.envelope import Envelope
from observers.hosts.labels import Labels
from observers.hosts.state import Session

_NO_PAYLOAD = Envelope(event="")


class Emitter:
    def __init__(
        self,
        host: Labels,
        session: Session,
        key: str,
        at: datetime | None,
        envelope: Envelope = _NO_PAYLOAD,
    ) -> None:
        self.host, self.session, self.key, self.at = host, session, key, at
        self.envelope, self.timestamp = envelope, at or datetime.now(UTC)
        self.turn_id = envelope.turn_id or (session.turn.turn_id if session.turn else None)
        self.agent_id = envelope.agent_id
        self.events: list[Event] = []
        #: The number in the next id.
        self.number = 0

    def emit(self, kind: Callable[..., Event], **fields: Any) -> None:
        self._add(self._event(kind, **fields))

    def _event(self, kind: Callable[..., Event], **fields: Any) -> Event:
        fields = {"turn_id": self.turn_id, "agent_id": self.agent_id, **fields}
        return kind(session_id=self.session.session_id, host=self.host.name, **fields)

    def _add(self, *events: Event, at: datetime | None = None, event_id: str | None = None) -> None:
        for event in events:
            name = event_id or f"{self.key}-{self.number}"
            self.number += event_id is None
            self.events.append(replace(event, event_id=name, timestamp=at or self.timestamp))

    def since(self, started: datetime | None) -> float | None:
        """Return the milliseconds from `started`, if both times are the host's."""
        if started is None or self.at is None:
            return None
        return max(0.0, round((self.at - started).total_seconds() * 1000, 3))
