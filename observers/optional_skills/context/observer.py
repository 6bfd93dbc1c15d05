# /// script
# [tool.observers.settings]
# context_percent = 80.0
# plan_percent = 90.0
# ///
"""Tells you once when the context, or your plan's limit, is nearly used."""

from observers import SkillContext, events

WEEK = 7 * 86_400
#: The sessions that are being compacted. A warning would come too late for them.
compacting: set[str | None] = set()


def on_after_model_call(event: events.AfterModelCall, skill: SkillContext) -> None:
    used, window = event.input_tokens, event.context_window
    # A sub-agent has a context of its own. A request past the window shows the window is wrong.
    if event.agent_id is None and used and window and used <= window:
        percent = 100 * used / window
        if 0 < skill.settings["context_percent"] <= percent and event.session_id not in compacting:
            text = f"The context is {percent:.0f}% full: {used:,} of {window:,} tokens."
            notify_once(text, f"context {event.session_id}", skill)

    if event.plan_percent is not None:
        limit, key = skill.settings["plan_percent"], f"plan {event.host}"
        if 0 < limit <= event.plan_percent:
            notify_once(f"{event.plan_percent:.0f}% of your plan's limit is used.", key, skill)
        elif event.plan_percent < limit - 10:  # Another session's figure may lag a little.
            withdraw(key, skill)


def on_before_compaction(event: events.BeforeCompaction, skill: SkillContext) -> None:
    compacting.add(event.session_id)


def on_after_compaction(event: events.AfterCompaction, skill: SkillContext) -> None:
    compacting.discard(event.session_id)
    if event.agent_id is None and event.status in ("ok", "unknown"):
        withdraw(f"context {event.session_id}", skill)


def on_session_end(event: events.SessionEnd, skill: SkillContext) -> None:
    skill.dismiss(f"context {event.session_id}")


def notify_once(text: str, key: str, skill: SkillContext) -> None:
    # Each of your projects has a worker of its own, and they share one plan.
    with skill.store.transaction():
        if key not in skill.store:
            skill.store.set(key, True, keep=WEEK)
            skill.notify(text, key=key)


def withdraw(key: str, skill: SkillContext) -> None:
    if skill.store.pop(key, False):
        skill.dismiss(key)
