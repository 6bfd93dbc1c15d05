"""The first layer of `Step`: emitting events, and counting requests to models."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from msgspec.structs import asdict, force_setattr

from observers import events as e
from observers.events import Event
from observers.events.meaning import base_model
from observers.hosts.engine.facts import SideUsage, Usage
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope
from observers.hosts.engine.state import Session

#: A hook's time is its spool file's mtime, and that clock can be this far behind.
TICK = timedelta(milliseconds=10)
_MILLISECOND = timedelta(milliseconds=1)
_NO_PAYLOAD = Envelope(event="")
_Session = TypeVar("_Session", bound=Session)


class RequestStep:
    """Its events collect in `events`, and their ids derive from `key`."""

    def __init__(
        self,
        host: Dialect,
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
        #: The turn that is about to start. Its transcript may already have its first request.
        self.next_turn_id: str | None = None

    def session_as(self, session_type: type[_Session]) -> _Session:
        """Return the session, typed as the host's `session_type`."""
        assert isinstance(self.session, session_type)
        return self.session

    def emit(self, kind: Callable[..., Event], **fields: Any) -> None:
        if "event_id" not in fields:
            fields["event_id"] = self._next_id()
        fields.setdefault("timestamp", self.timestamp)
        fields.setdefault("turn_id", self.turn_id)
        fields.setdefault("agent_id", self.agent_id)
        fields["session_id"], fields["host"] = self.session.session_id, self.host.name
        self.events.append(kind(**fields))

    def _add(self, *events: Event) -> None:
        """Give newly made events this step's ids and time."""
        for event in events:
            force_setattr(event, "event_id", self._next_id())
            force_setattr(event, "timestamp", self.timestamp)
            self.events.append(event)

    def _next_id(self) -> str:
        self.number += 1
        return f"{self.key}-{self.number - 1}"

    def since(self, started: datetime | None) -> float | None:
        """Return the milliseconds from `started`, or `None` if either time is unknown."""
        if started is None or self.at is None:
            return None
        return max(0.0, (self.at - started) / _MILLISECOND)

    # Requests to models

    def end_request(self, usage: Usage, *, event_id: str | None = None, **fields: Any) -> None:
        about = asdict(usage)
        about["timestamp"] = about.pop("at") or self.timestamp
        about["event_id"] = event_id or self._next_id()
        about["model"] = usage.model or self.session.model or "unknown"
        about["provider"] = self.host.provider
        session, turn = self.session, self.session.turn
        is_side_request = type(usage) is SideUsage
        if session.context_window and not (usage.context_window or usage.inferred):
            same_model = base_model(about["model"]) == base_model(session.model or about["model"])
            # An advisor reads the session's conversation, which fills the session's own window.
            same_context = is_side_request and usage.agent_id is None
            about["context_window"] = session.context_window if same_model or same_context else None
        about["session_id"], about["host"] = session.session_id, self.host.name
        about.update(fields)
        self.events.append(e.AfterModelCall(**about))
        if usage.input_tokens and not (usage.agent_id or usage.inferred or is_side_request):
            session.context_tokens = usage.input_tokens + (usage.output_tokens or 0)
        if turn and turn.turn_id == usage.turn_id and usage.agent_id is None:
            turn.requests += 1
            turn.response = usage.response
            if usage.input_tokens is not None:
                turn.input_tokens = (turn.input_tokens or 0) + usage.input_tokens
                turn.output_tokens = (turn.output_tokens or 0) + (usage.output_tokens or 0)

    def note_uncounted(self, subject: str | None, agent_id: str | None = None) -> None:
        """Emit a request with no tokens, which makes totals partial where no turn can."""
        call_id = f"{subject}:uncounted"
        self.end_request(Usage(call_id=call_id, agent_id=agent_id, partial=True, inferred=True))

    def end_announced(self, key: str, **fields: Any) -> None:
        """Complete, at this step's time, a request whose start a hook reported."""
        usage = self.session.requests.pop(key)
        usage.at = None
        self.end_request(usage, **fields)

    def abandon_requests(self, agent_id: str | None) -> None:
        for key, usage in list(self.session.requests.items()):
            if usage.agent_id == agent_id:
                self.end_announced(key, status="unknown", inferred=True)

    def count_usage(self, *, turn_over: bool = False, session_over: bool = False) -> None:
        """Emit one `AfterModelCall` for each request from a transcript that was made by now.

        One that may still be streaming waits until its agent has moved on or stopped.
        """
        session = self.session
        latest = {usage.agent_id: usage for usage in session.usage.values()}
        for usage in list(session.usage.values()):
            if usage.turn_id and usage.turn_id == self.next_turn_id:
                continue
            if usage.inferred:
                # Tokens that only the host's total has belong to no turn, and come last.
                due = self._was_made(usage) and (session_over or self.at is not None)
            else:
                # A row from just after this hook may be of a sub-agent that is not yet reported.
                newer = usage.agent_id and usage.at and self.at and usage.at > self.at
                at_work = newer or usage.agent_id in session.agents
                stopped = session_over or (turn_over and not at_work)
                final = stopped or not usage.partial or latest[usage.agent_id] is not usage
                due = final and self._was_made(usage)
            if due:
                session.complete(session.usage.pop(usage.call_id).call_id)
                if not usage.inferred:
                    usage.turn_id = usage.turn_id or self.turn_id
                cut_off = session_over and usage.partial and latest[usage.agent_id] is usage
                self.end_request(usage, event_id=None if cut_off else self._stable_id(usage))

    def _stable_id(self, usage: Usage) -> str | None:
        """With no times, the step that emits a request varies, so its id must not use the key."""
        return None if self.at else f"{self.host.name}:{self.session.session_id}:{usage.call_id}"

    def _was_made(self, usage: Usage) -> bool:
        # The transcript may be far ahead of this payload: in a replay, it is complete.
        if self.at and usage.at:
            return usage.at <= self.at + TICK
        return usage.turn_id in (None, self.turn_id)
