# /// script
# [tool.observers.settings]
# session_usd = 5.0
# day_usd = 20.0
# ///
"""Tells you when a session or a day has passed its limit, and when a call cannot be counted."""

from observers import SkillContext, events

DAY = 86_400


def on_after_model_call(event: events.AfterModelCall, skill: SkillContext) -> None:
    usd, today = event.cost_usd or 0, event.timestamp.astimezone().date()
    # Each of your projects has a worker of its own, and they all add to one day.
    with skill.store.transaction():
        # After a crash, the last events come again.
        counted = skill.store.get("counted", [])
        if event.event_id in counted:
            return
        skill.store["counted"] = [*counted[-200:], event.event_id]
        add(usd, f"session {event.session_id}", "This session", "session_usd", skill)
        add(usd, f"day {today}", "Today", "day_usd", skill)
        if event.cost_usd is None and event.model == "unknown" and event.status == "ok":
            tell_of_gap("The agent did not name the model of a call.", skill)
        elif event.cost_usd is None and (event.input_tokens or event.output_tokens):
            tell_of_gap(f"{event.model} has no price. Add it to [prices] in config.toml.", skill)
        elif event.cost_usd is None and event.status == "ok":
            tell_of_gap(f"The agent reported no tokens for a call to {event.model}.", skill)


def on_after_conversation_turn(event: events.AfterConversationTurn, skill: SkillContext) -> None:
    if event.status == "ok" and f"session {event.session_id}" not in skill.store:
        tell_of_gap("The agent finished a turn, and reported no model calls.", skill)


def add(usd: float, key: str, subject: str, setting: str, skill: SkillContext) -> None:
    total, limit = skill.store.get(key, {"usd": 0, "told": None}), skill.settings[setting]
    total["usd"] = round(total["usd"] + usd, 9)
    # Once for each limit, so that one which you have raised or lowered counts anew.
    if 0 < limit <= total["usd"] and total["told"] != limit:
        total["told"] = limit
        skill.notify(f"{subject} has cost at least ${total['usd']:.2f}. The limit is ${limit:.2f}.")
    skill.store.set(key, total, keep=30 * DAY)


def tell_of_gap(gap: str, skill: SkillContext) -> None:
    """Say that the totals are too low, once a day for each cause."""
    if gap not in skill.store:
        skill.store.set(gap, True, keep=DAY)
        skill.notify(f"The budget is counting too little. {gap}")
