"""When a turn ends: after its last tokens and the user's hooks, or when the user cancels it."""

from datetime import datetime, timedelta

from observers.events import Event
from observers.hosts.engine.facts import Ended
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope
from observers.hosts.engine.state import Session
from observers.hosts.engine.step import TICK, Step

#: No person reads an answer and writes the next prompt in this time.
_AT_ONCE = timedelta(seconds=1)
#: The seconds that we wait after a cancellation, in case a hook reports it in more detail.
#: A running tool gets longer, as it must first be killed.
_CANCEL_GRACE, _CANCEL_GRACE_WITH_TOOL = 0.3, 2.0
#: The key in the main cursor's memory.
_CANCELLED_AT = "cancelled at"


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
    for usage in session.usage.values():
        # A late row may have the time at which it was written, but the answer came before the stop.
        if usage.turn_id == turn.turn_id and usage.agent_id is None and usage.at and stop.at:
            usage.at = min(usage.at, stop.at)
    step.count_usage(turn_over=True)
    # If the hook's payload has no answer, use that of the last request.
    step.end_turn("ok", response=turn.response if stop.response is None else stop.response)
    return step.events


def end_cancelled(host: Dialect, session: Session, *, key: str, at: datetime) -> list[Event]:
    """End the open turn, if it was cancelled and no hook has reported that."""
    turn, cursor = session.turn, session.cursors.get("")
    reader = host.reader
    # The agents whose transcripts we follow for their tokens have a hook for this.
    if not (turn and turn.started and cursor and reader) or turn.stop or reader.followed:
        return []
    for fact in reader.facts(cursor):
        if isinstance(fact, Ended) and fact.status == "interrupted" and cursor.at:
            cursor.memory[_CANCELLED_AT] = cursor.at.timestamp()
    cancelled, calls = cursor.memory.get(_CANCELLED_AT, 0), session.calls.values()
    grace = _CANCEL_GRACE if all(call.asked for call in calls) else _CANCEL_GRACE_WITH_TOOL
    if not turn.started.timestamp() < cancelled <= at.timestamp() - grace:
        return []
    step = Step(host, session, key, at)
    step.abandon([call for call in calls if call.asked], "interrupted", refused=True)
    step.end_compaction("interrupted", inferred=True)
    step.end_turn("interrupted", inferred=True)
    return step.events
