"""Tool calls that were denied or could not start. No hook reports their end.

A call that runs has its last hook before its result is written. So a call never ran if it has
failed in the transcript, and is still not complete after every earlier payload.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct, field

from observers.events import Event
from observers.hosts.engine import common
from observers.hosts.engine.facts import Called, Fact, Returned
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope, ToolUse
from observers.hosts.engine.state import Session, Turn
from observers.hosts.engine.step import Step
from observers.hosts.engine.step_calls import ended_agent
from observers.util.values import freeze

#: Why a call failed: Claude Code found it invalid, or the user stopped it.
Cause = Literal["invalid", "user"]

#: A row's time is truncated to whole milliseconds.
_ROUNDING = timedelta(milliseconds=2)
#: A call whose result is never written must not be remembered for ever.
_MAX_WRITTEN = 256


class Failed(Returned):
    """A tool call's result that is an error, with its cause if that is known."""

    cause: Cause | None = None


class Failure(Struct):
    """A `Failed` call, kept until every payload from before it has been applied."""

    tool: ToolUse
    error: str | None
    cause: Cause | None
    at: datetime
    agent_id: str | None


class ClaudeSession(Session, kw_only=True):
    failures: list[Failure] = field(default_factory=list)
    #: The calls that the transcript had before any hook reported them, until it has their results.
    written: dict[str, ToolUse] = field(default_factory=dict)
    #: The ids of the latest two turns.
    turn_ids: list[str] = field(default_factory=list)
    #: The prompts that it has scheduled for itself.
    scheduled: list[str | None] = field(default_factory=list)
    #: When a hook last listed its background tasks. That overrules earlier rows.
    tasks_listed: datetime | None = None
    settles_at_exit: bool = True

    def open_turn(self, turn: Turn) -> None:
        super().open_turn(turn)
        self.turn_ids = [*self.turn_ids[-1:], turn.turn_id]

    def note_fact(self, fact: Fact, at: datetime, agent_id: str | None) -> None:
        if isinstance(fact, Called):
            if fact.call_id not in self.calls and fact.call_id not in self.completed:
                self.written[fact.call_id] = ToolUse(
                    call_id=fact.call_id, name=fact.name, arguments=freeze(fact.arguments)
                )
                if len(self.written) > _MAX_WRITTEN:
                    del self.written[next(iter(self.written))]
        elif isinstance(fact, Returned):
            tool = self.written.pop(fact.call_id, ToolUse(call_id=fact.call_id))
            if isinstance(fact, Failed) and fact.status in ("error", "denied"):
                self.failures.append(Failure(tool, fact.error, fact.cause, at, agent_id))


def end_calls(host: Dialect, session: Session, until: datetime | None) -> list[Event]:
    """Complete the calls that never ran. Every payload before `until` must have been applied."""
    assert isinstance(session, ClaudeSession)
    events: list[Event] = []
    for failure in [f for f in session.failures if until and f.at + _ROUNDING < until]:
        session.failures.remove(failure)
        if _is_unreported(session, failure):
            key = f"{host.name}:{session.session_id}:{failure.tool.call_id}"
            envelope = Envelope(event="", agent_id=failure.agent_id)
            step = Step(host, session, key, failure.at, envelope)
            _end_call(step, failure)
            events += step.events
    return events


def _is_unreported(session: Session, failure: Failure) -> bool:
    call, agent_id = session.calls.get(failure.tool.call_id or ""), failure.agent_id
    if failure.cause == "user":
        # With no permission request, the user cancelled the whole turn, which has its own hook.
        return bool(call and call.asked)
    if call or not failure.tool.name:
        return bool(call)
    if agent_id:  # Claude Code also has internal sub-agents, which no hook reports.
        return agent_id in session.agents or ended_agent(agent_id) in session.completed
    # Transcripts repeat old rows.
    return not (session.turn and session.turn.started and failure.at < session.turn.started)


def _end_call(step: Step, failure: Failure) -> None:
    """Complete the call, unless it is complete already. Start it first if no hook did."""
    announced = failure.tool.call_id in step.session.calls
    call = common.call_for(step, failure.tool) if failure.tool.call_id else None
    if call:
        broken = not announced or (failure.cause == "invalid" and not call.asked)
        step.end_call(call, "error" if broken else "denied", error=failure.error, inferred=True)
