"""Times what the host did not, and totals each session."""

from collections import Counter
from datetime import datetime
from typing import Any

from observers import SkillContext, events

#: We time a coding agent's work when we translate its hooks. Where that gave no duration, as
#: in a replay, the timestamps are not the agent's either.
CODING_AGENTS = {"claude-code", "codex", "gemini-cli"}
#: The daemon lives long, and not everything that starts is seen to end.
MAX_OPEN = 10_000

Start = (
    events.BeforeConversationTurn
    | events.BeforeToolExecution
    | events.BeforeSubAgentExecution
    | events.BeforeCompaction
)
End = (
    events.AfterConversationTurn
    | events.AfterToolExecution
    | events.AfterSubAgentExecution
    | events.AfterCompaction
)

starts: dict[tuple[str | None, ...], datetime] = {}
sessions: dict[str | None, tuple[datetime, Counter[str]]] = {}


def on_session_start(event: events.Event) -> None:
    remember(sessions, event.session_id, (event.timestamp, Counter()))


on_session_restore = on_session_start


def on_session_end(event: events.SessionEnd, skill: SkillContext) -> None:
    # Totals that miss the start of the session would be wrong, so then there are none.
    if event.session_id in sessions:
        began, counts = sessions.pop(event.session_id)
        totals = {f"{kind}s": counts[kind] for kind in ("turn", "tool", "sub_agent", "compaction")}
        skill.record("session", duration_ms=since(began, event), **totals)


def observe(event: events.Event, skill: SkillContext) -> None:
    if isinstance(event, Start):
        if event.host not in CODING_AGENTS and not event.inferred:
            remember(starts, (*subject(event), event.session_id, event.agent_id), event.timestamp)
    elif isinstance(event, End):
        kind, name, _ = about = subject(event)
        began = starts.pop((*about, event.session_id, event.agent_id), None)
        if began and event.duration_ms is None and not event.inferred:
            skill.record("duration", of=kind, name=name, duration_ms=since(began, event))
        if event.session_id in sessions:
            sessions[event.session_id][1][kind] += 1


def subject(event: Start | End) -> tuple[str, str | None, str | None]:
    """Return the kind, name and id that a start and its end have in common."""
    match event:
        case events.BeforeToolExecution() | events.AfterToolExecution():
            return "tool", event.tool_name, event.call_id
        case events.BeforeSubAgentExecution() | events.AfterSubAgentExecution():
            return "sub_agent", event.name, None
        case events.BeforeCompaction() | events.AfterCompaction():
            return "compaction", None, None
    return "turn", None, event.turn_id


def since(began: datetime, event: events.Event) -> float:
    return round((event.timestamp - began).total_seconds() * 1000, 3)


def remember(table: dict[Any, Any], key: object, value: object) -> None:
    table[key] = value
    if len(table) > MAX_OPEN:
        del table[next(iter(table))]
