"""Making one session's events at one moment, with ids that derive from a key."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from observers.events import Event
from observers.hosts.engine.envelope import Envelope
from observers.hosts.engine.labels import Labels
from observers.hosts.engine.state import Session

_NO_PAYLOAD = Envelope(event="")
_MILLISECOND = timedelta(milliseconds=1)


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
        if "event_id" not in fields:
            fields["event_id"] = self._next_id()
        fields.setdefault("timestamp", self.timestamp)
        fields.setdefault("turn_id", self.turn_id)
        fields.setdefault("agent_id", self.agent_id)
        fields["session_id"], fields["host"] = self.session.session_id, self.host.name
        self.events.append(kind(**fields))

    def _add(self, *events: Event) -> None:
        for event in events:
            self.events.append(replace(event, event_id=self._next_id(), timestamp=self.timestamp))

    def _next_id(self) -> str:
        self.number += 1
        return f"{self.key}-{self.number - 1}"

    def since(self, started: datetime | None) -> float | None:
        """Return the milliseconds from `started`, if both times are the host's."""
        if started is None or self.at is None:
            return None
        return max(0.0, (self.at - started) / _MILLISECOND)
