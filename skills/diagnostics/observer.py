"""Times what the host did not, and totals each session."""

from collections import Counter

from observers import SkillContext, events
from observers.spans import Tree

#: The daemon lives long, and not everything that starts is seen to end.
MAX_OPEN = 10_000
#: What records call each kind of span.
KINDS = {"turn": "turn", "tool": "tool", "agent": "sub_agent", "compaction": "compaction"}

tree = Tree(MAX_OPEN)


def observe(event: events.Event, skill: SkillContext) -> None:
    tree.add(event)
    tree.release_failed()
    session = tree.sessions[event.session_id]
    for span in tree.ended():
        if span.end is None:
            continue
        took = span.duration_ms
        if span.end.duration_ms is None and took is not None:
            name = getattr(event, "tool_name", getattr(event, "name", None))
            skill.record("duration", of=KINDS[span.kind], name=name, duration_ms=round(took, 3))
        if session.note is not None:
            session.note[span.kind] += 1
    if event is session.start:
        session.note = Counter()
    # Totals that miss the start of the session would be wrong, so then there are none.
    elif event is session.end and session.start and session.note is not None:
        counts, session.note = session.note, None
        took = (event.timestamp - session.start.timestamp).total_seconds() * 1000
        totals = {f"{name}s": counts[kind] for kind, name in KINDS.items()}
        skill.record("session", duration_ms=round(took, 3), **totals)
