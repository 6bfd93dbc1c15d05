"""Following a session between its hooks: its transcripts, its questions, and its turn's end."""

import os
from datetime import UTC, datetime, timedelta

from observers.config import DaemonConfig
from observers.daemon import processes
from observers.daemon.checkpoint import Origin
from observers.events import Event
from observers.hosts import Translator
from observers.hosts.engine import turn_end
from observers.hosts.engine.payload import Envelope
from observers.hosts.engine.state import Session, Stop
from observers.hosts.engine.step import Step


class Following:
    """A turn that has stopped ends after `timeout`, or sooner if its transcript says so.

    While a user's own hook for that stop still runs, the wait has not begun.
    """

    def __init__(self) -> None:
        self.timeout = timedelta(seconds=DaemonConfig().token_wait_seconds)
        #: When a user's hook was last seen running, by the key of the stop that it may overrule.
        self._hook_seen: dict[str, datetime] = {}

    def is_recent(self, session: Session, now: datetime) -> bool:
        """Say whether the session's turn has stopped less than `timeout` ago."""
        stop = _stop(session)
        return bool(stop and stop.at and abs(now - stop.at) < self.timeout)

    def forget_hooks(self, at: datetime) -> None:
        """Stop waiting for what comes of the hooks that ended a while before `at`."""
        self._hook_seen = {k: t for k, t in self._hook_seen.items() if at - t < self.timeout}

    def is_watching_hooks(self) -> bool:
        return bool(self._hook_seen)

    def awaits_tokens(self, translator: Translator, session_id: str) -> bool:
        """Say whether later payloads must wait, so that they come after the end of the turn."""
        session = translator.sessions[session_id]
        if not self.is_recent(session, datetime.now(UTC)):
            return False
        written = any(os.path.isfile(cursor.path) for cursor in session.cursors.values())
        return written and translator.is_undecided(session_id)

    def awaits_rows(self, said: Envelope, at: datetime) -> bool:
        """Say whether a payload of that time must wait for rows that its agent has yet to save."""
        return said.precedes_rows and abs(datetime.now(UTC) - at) < self.timeout

    def hook_runs(self, session: Session, origin: Origin) -> bool:
        """Say whether a user's hook for the turn's stop still runs, or did a moment ago."""
        if not ((stop := _stop(session)) and stop.at and origin.pid and origin.certain):
            return False
        if processes.runs_hook(origin.pid, stop.at):
            self._hook_seen[stop.key] = datetime.now(UTC)
        return stop.key in self._hook_seen

    def look(
        self, translator: Translator, session_id: str, origin: Origin, at: datetime
    ) -> list[Event]:
        """Return a session's events of which no hook will tell."""
        session, key = translator.sessions[session_id], f"seen-{os.urandom(8).hex()}"
        give_up = not (self.hook_runs(session, origin) or self.is_recent(session, at))
        events = translator.follow(session_id, key=key, at=at, timed_out=give_up)
        events += turn_end.end_cancelled(translator.host, session, key=f"{key}-cancelled", at=at)
        for number, call in enumerate(session.calls.values()):
            if not (call.asked and call.started and origin.pid and origin.certain):
                continue
            if began := processes.command_start(
                origin.pid, call.arguments.get("command"), call.started
            ):
                step = Step(translator.host, session, f"{key}-allowed-{number}", min(began, at))
                step.allow(call)
                events += step.events
        return events


def _stop(session: Session) -> Stop | None:
    return session.turn.stop if session.turn else None
