"""From one host's hook payloads to events."""

from datetime import datetime
from typing import Any

from observers import events as e
from observers.events import Event
from observers.hosts import transcript
from observers.hosts.host import Host
from observers.hosts.payload import Payload
from observers.hosts.state import Session
from observers.hosts.step import Step
from observers.util.values import freeze

# Only these wake an ended session. Anything else is an echo of what has been completed.
_REOPENING = ("SessionStart", "UserPromptSubmit", "BeforeAgent")


class Translator:
    """Turns payloads, in the order in which a host sent them, into events.

    Event ids derive from `key` and position alone. Every tool call, turn, sub-agent, model
    call and compaction that starts completes exactly once, at the latest in `finish`. The only
    files that it reads are the transcripts that payloads name.
    """

    def __init__(self, host: Host, sessions: dict[str, Session] | None = None) -> None:
        self.host = host
        self.sessions = {} if sessions is None else sessions

    def feed(
        self,
        payload: dict[str, Any],
        *,
        key: str,
        at: datetime | None = None,
        denial: str | None = None,
    ) -> list[Event]:
        """Return the events of one payload, or raise `ValueError` if it is not this host's.

        `at` is the time of the hook. Without it the payload's own time is used, and if it has
        none, events are stamped now and no duration is measured. `denial` is the reason for
        which the gate refused the tool call that the payload announces.
        """
        if not isinstance(payload, dict):
            raise ValueError(f"expected a JSON object from {self.host.title}'s hooks")
        fields = Payload(freeze(payload))
        name = fields.text("hook_event_name")
        if not name:
            raise ValueError(f'not a payload of {self.host.title}: it has no "hook_event_name"')
        if name in self.host.ignored:
            return []
        if name not in self.host.handlers:
            raise ValueError(f"{name[:100]!r} is not a hook event of {self.host.title}")

        at, session_id = at or fields.time("timestamp"), fields.name("session_id")
        session = self.sessions.get(session_id or "")
        if session is None:
            session = self.sessions[session_id or ""] = Session(session_id=session_id, since=at)
        if session.ended and name not in _REOPENING:
            return []
        session.ended = False

        step = Step(self.host, session, key, at)
        step.turn_id = fields.name(self.host.turn_field) or step.turn_id
        step.agent_id = fields.name("agent_id")
        self._note_transcripts(step, fields)
        if name != "SessionStart" and not step.agent_id and (model := fields.name("model")):
            step.use_model(model)
        self.host.handlers[name](step, fields)
        if denial is not None:
            for event in list(step.events):
                if isinstance(event, e.BeforeToolExecution) and event.call_id in session.calls:
                    step.end_call(session.calls[event.call_id], "denied", error=denial)
        return step.events

    def finish(self, *, key: str) -> list[Event]:
        """Complete all that is still open when the payloads run out.

        A session that we saw start and that breaks off within a turn is taken to have crashed.
        Any other may only be an excerpt, or still be open.
        """
        events: list[Event] = []
        for number, session in enumerate(self.sessions.values()):
            if not session.ended:
                step = Step(self.host, session, f"{key}-{number}", None)
                broke_off = session.started and session.turn is not None
                step.close_all("unknown")
                if broke_off:
                    error = f"{self.host.title} sent nothing more, in the middle of a turn"
                    step.emit(e.AppCrash, reason="end of input", error=error, inferred=True)
                step.end_session("end of input", "unknown", inferred=True)
                events += step.events
        return events

    def crash(self, session_id: str, *, key: str, at: datetime) -> list[Event]:
        """Complete a session whose host's process has gone with no word."""
        step = Step(self.host, self.sessions[session_id], key, at)
        step.close_all("interrupted")
        error = f"{self.host.title} ended without closing its session"
        step.emit(e.AppCrash, reason="crash", error=error, inferred=True)
        step.end_session("crash", "interrupted", inferred=True)
        # If we are wrong, as about a process in another container, what follows still counts.
        step.session.ended = False
        return step.events

    def _note_transcripts(self, step: Step, fields: Payload) -> None:
        path = fields.text("transcript_path")
        if path and step.agent_id:
            path = self.host.agent_transcript.format(
                path=path, stem=path.removesuffix(".jsonl"), agent=step.agent_id
            )
        if (path := fields.text("agent_transcript_path") or path) and self.host.read_row:
            transcript.follow(step.session, step.agent_id, path)
