"""Tool calls that were denied or could not start, and whose ends no hook reports.

A call that runs has its last hook before its result is written. So one that has failed in the
transcript, and is not complete after every earlier payload, never ran.
"""

from datetime import datetime, timedelta

from observers.events import Event
from observers.hosts.engine import common
from observers.hosts.engine.facts import Called, Returned
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope, ToolUse
from observers.hosts.engine.state import Failure, Session
from observers.hosts.engine.step import Step, ended_agent
from observers.util.values import freeze

#: A row's time is cut to whole milliseconds.
_ROUNDING = timedelta(milliseconds=2)
#: A call whose result is never written must not be remembered for ever.
_MAX_WRITTEN = 256


def end(step: Step, tool: ToolUse, error: str | None, *, invalid: bool) -> None:
    """Complete a call that never ran, unless it is complete. Its start may be unknown too."""
    announced = tool.call_id in step.session.calls
    if tool.call_id and (call := common.call_for(step, tool)):
        broken = not announced or (invalid and not call.asked)
        step.end_call(call, "error" if broken else "denied", error=error, inferred=True)


def note(session: Session, fact: Called | Returned, at: datetime, agent_id: str | None) -> None:
    """Remember what a transcript says of a call, for as long as hooks may leave it untold."""
    if isinstance(fact, Called):
        if fact.call_id not in session.calls and fact.call_id not in session.completed:
            tool = ToolUse(call_id=fact.call_id, name=fact.name, arguments=freeze(fact.arguments))
            session.written[fact.call_id] = tool
            if len(session.written) > _MAX_WRITTEN:
                del session.written[next(iter(session.written))]
        return
    tool = session.written.pop(fact.call_id, ToolUse(call_id=fact.call_id))
    if fact.status in ("error", "denied"):
        session.failures.append(Failure(tool, fact.error, fact.cause, at, agent_id))


def tell(host: Dialect, session: Session, until: datetime | None) -> list[Event]:
    """Return the events of such calls, once every payload from before `until` has been applied."""
    events: list[Event] = []
    for failure in [f for f in session.failures if until and f.at + _ROUNDING < until]:
        session.failures.remove(failure)
        if _is_news(session, failure):
            key = f"{host.name}:{session.session_id}:{failure.tool.call_id}"
            said = Envelope(event="", agent_id=failure.agent_id)
            step = Step(host, session, key, failure.at, said)
            end(step, failure.tool, failure.error, invalid=failure.cause == "invalid")
            events += step.events
    return events


def _is_news(session: Session, failure: Failure) -> bool:
    call, agent_id = session.calls.get(failure.tool.call_id or ""), failure.agent_id
    if failure.cause == "user":
        # With no question, the user cancelled the whole turn, and there is a hook for that.
        return bool(call and call.asked)
    if call or not failure.tool.name:
        return bool(call)
    if agent_id:  # The host has sub-agents of its own, of which it tells nothing.
        return agent_id in session.agents or ended_agent(agent_id) in session.completed
    # Transcripts repeat old rows.
    return not (session.turn and session.turn.started and failure.at < session.turn.started)
