# /// script
# [tool.observers.settings]
# ignore = []
# ///
"""Tells you when a key has appeared in a session. It sees the key's format, never the key."""

from observers import SkillContext, events

MARK = "[REDACTED]"


def observe(event: events.Event, skill: SkillContext) -> None:
    if not event.secrets:
        return
    told = skill.store.get(str(event.session_id), [])
    new = [name for name in event.secrets if name not in (*told, *skill.settings["ignore"])]
    if new:
        skill.store.set(str(event.session_id), [*told, *new], keep=30 * 86_400)
        skill.notify(f"A key ({', '.join(new)}) is in {place(event)}\nIf it is real, replace it.")


def place(event: events.Event) -> str:
    match event:
        case events.AfterToolExecution():
            call = f"{event.tool_name} {event.command or ' '.join(event.paths)}".strip()[:200]
            return f"the output of: {call}" if MARK in (event.output or "") else f"the call: {call}"
        case events.AfterConversationTurn() if MARK not in (event.prompt or ""):
            return "the agent's answer."
    return "your prompt."
