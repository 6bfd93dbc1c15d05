"""What a person does that no hook announces: pressing Escape, and meeting a dialog.

A transcript shows most of the first. Some agents also keep their present state in a file.
"""

from datetime import datetime, timedelta

from observers.events import Event
from observers.hosts.engine.facts import Ended
from observers.hosts.engine.host import Dialect, OwnState
from observers.hosts.engine.state import Session
from observers.hosts.engine.step import Step

#: How long we wait for a hook that reports the same in more detail.
_GRACE = timedelta(seconds=1)
#: A running tool must first be killed.
_GRACE_WITH_TOOL = timedelta(seconds=2)
#: The key among the session's dialogs.
_DIALOG = "own state"


def poll(host: Dialect, session: Session, pid: int | None, key: str, at: datetime) -> list[Event]:
    """Return what has happened by `at`. Every payload from before then must have been applied."""
    busy = session.turn or session.agents or session.dialogs
    state = host.own_state(session, pid) if pid and busy else None
    if state and state.name == "idle" and state.since not in session.cancellations:
        session.cancellations.append(state.since)
    step = Step(host, session, key, at)
    running = any(not call.asked for call in step.calls_of(None))
    end_cancelled(step, at - (_GRACE_WITH_TOOL if running else _GRACE))
    if state:
        _follow_dialog(step, state, at)
    return step.events


def end_cancelled(step: Step, until: datetime) -> None:
    """End the open turn, if it was cancelled by then and no hook has reported that."""
    session, reader = step.session, step.host.reader
    turn, cursor = session.turn, session.cursors.get("")
    if not (turn and turn.started) or turn.stop:
        return
    if reader and cursor and not reader.followed:
        for fact in reader.facts(cursor):
            if isinstance(fact, Ended) and fact.status == "interrupted" and cursor.at:
                session.cancellations.append(cursor.at)
    session.cancellations = [time for time in session.cancellations if time > turn.started]
    if any(time <= until for time in session.cancellations):
        asked = [call for call in session.calls.values() if call.asked]
        step.abandon(asked, "interrupted", refused=True)
        step.end_compaction("interrupted", inferred=True)
        step.end_turn("interrupted", inferred=True)


def _follow_dialog(step: Step, state: OwnState, at: datetime) -> None:
    session = step.session
    if state.name == "waiting" and state.since == session.waiting_since:
        return
    step.close_dialog(_DIALOG, "unknown")
    if state.name != "waiting":
        return
    if session.dialogs or any(call.asked for call in session.calls.values()):
        session.waiting_since = state.since
    elif at - state.since > _GRACE:
        session.waiting_since = state.since
        step.open_dialog(_DIALOG, state.reason)
