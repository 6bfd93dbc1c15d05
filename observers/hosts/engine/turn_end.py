"""When a turn ends: after its last tokens, and after the user's hooks."""

from datetime import datetime, timedelta

from observers.events import Event
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope, Payload
from observers.hosts.engine.state import Session
from observers.hosts.engine.step import Step
from observers.hosts.engine.step_requests import TICK

#: No person reads an answer and writes the next prompt in this time.
_AT_ONCE = timedelta(seconds=1)
#: The rows that change the event for a turn's end, and emit none. They may be saved after its stop.
_PART_OF_TURN = ("Message", "TaskStarted")


def is_over(session: Session) -> bool:
    """Say whether the transcript confirms that the turn ended. If it went on, clear its stop."""
    stop = session.turn.stop if session.turn else None
    if not (session.turn and stop and stop.at):
        return False
    # Each stop has one verdict. Their times are truncated to whole milliseconds.
    session.verdicts[:] = [each for each in session.verdicts if each[0] >= stop.at - TICK / 5]
    if not session.verdicts:
        return False
    _, goes_on = session.verdicts[0]
    if goes_on:
        session.turn.stop = None
    return not goes_on


def before_payload(
    host: Dialect, session: Session, envelope: Envelope, at: datetime | None, *, undecided: bool
) -> list[Event]:
    """End a turn that has stopped, unless the transcript or this payload shows that it goes on."""
    turn = session.turn
    if not is_over(session) and turn and turn.stop:
        if (
            envelope.agent_id is None
            and envelope.continues
            and envelope.turn_id in (None, turn.turn_id)
        ):
            turn.stop = None
        elif envelope.may_continue and (undecided or _follows_at_once(turn.stop.at, at)):
            return []  # The payload's handler resumes the turn.
        elif envelope.agent_id and undecided:
            turn.stop.overtaken = at  # If the turn does end, that is after this payload.
            return []
    return end(host, session)


def _follows_at_once(stopped: datetime | None, at: datetime | None) -> bool:
    return bool(stopped and at and at - stopped < _AT_ONCE)


def end(host: Dialect, session: Session) -> list[Event]:
    """End the turn that has stopped, if there is one, as of the time at which it did."""
    turn = session.turn
    if not (turn and turn.stop):
        return []
    stop = turn.stop
    step = Step(host, session, stop.key, stop.overtaken or stop.at)
    step.number = stop.emitted
    for row in list(session.unhooked):
        if row.event in _PART_OF_TURN and row.at and stop.at and row.at <= stop.at:
            session.unhooked.remove(row)
            late = Step(host, session, stop.key, row.at, Envelope(event="", agent_id=row.agent_id))
            host.row_handlers[row.event](late, Payload(row.fields))
    for usage in session.usage.values():
        # A late row may have the time at which it was written, but the answer came before the stop.
        if usage.turn_id == turn.turn_id and usage.agent_id is None and usage.at and stop.at:
            usage.at = min(usage.at, stop.at)
    step.count_usage(turn_over=True)
    # If the hook's payload has no answer, use that of the last request.
    step.end_turn("ok", response=turn.response if stop.response is None else stop.response)
    return step.events
