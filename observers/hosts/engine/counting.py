"""Telling of each request to a model once, when its figures are final."""

from datetime import timedelta
from typing import Any

from msgspec.structs import asdict

from observers import events as e
from observers.hosts.engine.emitter import Emitter
from observers.hosts.engine.facts import Usage

#: A hook's time is its file's, and the clock that stamps files runs up to a tick behind.
TICK = timedelta(milliseconds=10)


class Counting(Emitter):
    """The moves of a `Step` that count tokens."""

    #: The turn that is about to start. Its transcript may already have its first request.
    next_turn_id: str | None = None

    def end_request(self, usage: Usage, *, event_id: str | None = None, **fields: Any) -> None:
        about = asdict(usage)
        about["timestamp"] = about.pop("at") or self.timestamp
        about["event_id"] = event_id or self._next_id()
        about["model"] = usage.model or self.session.model or "unknown"
        about["provider"] = self.host.provider
        self.emit(e.AfterModelCall, **about | fields)
        turn = self.session.turn
        if turn and turn.turn_id == usage.turn_id and usage.agent_id is None:
            turn.requests += 1
            turn.response = usage.response
            if usage.input_tokens is not None:
                turn.input_tokens = (turn.input_tokens or 0) + usage.input_tokens
                turn.output_tokens = (turn.output_tokens or 0) + (usage.output_tokens or 0)

    def end_announced(self, key: str, **fields: Any) -> None:
        """Complete, at this moment, a request of which a hook told when it started."""
        usage = self.session.requests.pop(key)
        usage.at = None
        self.end_request(usage, **fields)

    def abandon_requests(self, agent_id: str | None) -> None:
        for key, usage in list(self.session.requests.items()):
            if usage.agent_id == agent_id:
                self.end_announced(key, status="unknown", inferred=True)

    def count_usage(self, *, turn_over: bool = False, session_over: bool = False) -> None:
        """Tell of each request that has been read from a transcript and was made by now.

        One that may still be streaming waits until its agent has moved on or stopped.
        """
        session = self.session
        latest = {usage.agent_id: usage for usage in session.usage.values()}
        for usage in list(session.usage.values()):
            if usage.turn_id and usage.turn_id == self.next_turn_id:
                continue
            if usage.inferred:
                # What the host's total has beyond the rest belongs to no turn, and comes last.
                due = self._was_made(usage) and (session_over or self.at is not None)
            else:
                # A row from just after this hook may be a sub-agent's that we have yet to hear of.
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
                self.end_request(usage, event_id=None if cut_off else self._own_id(usage))

    def _own_id(self, usage: Usage) -> str | None:
        """With no times, where a request is told depends on how far its transcript has grown."""
        return None if self.at else f"{self.host.name}:{self.session.session_id}:{usage.call_id}"

    def _was_made(self, usage: Usage) -> bool:
        # The transcript may be far ahead of this payload: in a replay, it is complete.
        if self.at and usage.at:
            return usage.at <= self.at + TICK
        return usage.turn_id in (None, self.turn_id)
