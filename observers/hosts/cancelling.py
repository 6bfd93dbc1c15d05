"""A turn that the user cancels, with an agent that tells only its transcript."""

from datetime import datetime

from observers.events import Event
from observers.hosts.facts import Ended
from observers.hosts.host import Dialect
from observers.hosts.state import Session
from observers.hosts.step import Step

# The seconds that a hook has to tell us better. A tool that is cancelled must first be killed.
_PATIENCE, _PATIENCE_FOR_TOOL = 0.3, 2.0
_WHEN = "cancelled at"


def end(host: Dialect, session: Session, *, key: str, at: datetime) -> list[Event]:
    """End the open turn, if it was cancelled and no hook has said so."""
    turn, cursor = session.turn, session.cursors.get("")
    reader = host.reader
    # The agents whose transcripts we follow for their tokens have a hook for this.
    if not (turn and turn.started and cursor and reader) or turn.stop or reader.followed:
        return []
    for fact in reader.facts(cursor):
        if isinstance(fact, Ended) and fact.status == "interrupted" and cursor.at:
            cursor.memory[_WHEN] = cursor.at.timestamp()
    cancelled, calls = cursor.memory.get(_WHEN, 0), session.calls.values()
    patience = _PATIENCE if all(call.asked for call in calls) else _PATIENCE_FOR_TOOL
    if not turn.started.timestamp() < cancelled <= at.timestamp() - patience:
        return []
    step = Step(host, session, key, at)
    step.abandon([call for call in calls if call.asked], "interrupted", refused=True)
    step.end_compaction("interrupted", inferred=True)
    step.end_turn("interrupted", inferred=True)
    return step.events
