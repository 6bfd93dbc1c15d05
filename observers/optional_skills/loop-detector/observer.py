# /// script
# [tool.observers.settings]
# times = 3
# ///
"""Tells you, once, when the same call has failed several times running."""

import hashlib
import json

from observers import SkillContext, events


def on_after_tool_execution(event: events.AfterToolExecution, skill: SkillContext) -> None:
    key = f"{event.session_id} {event.agent_id}"
    call, streak = fingerprint(event), skill.store.get(key)
    failures = streak["failures"] if streak and streak["call"] == call else []
    if event.status != "error":
        # Looking at a file between two tries changes nothing. Any other call might.
        if streak and (failures or event.tool_kind not in ("read", "search")):
            skill.store.pop(key, None)
        return
    # Ids rather than a count, because after a crash an event may come again.
    if event.event_id in failures or len(failures) >= skill.settings["times"]:
        return
    failures = [*failures, event.event_id]
    skill.store.set(key, {"call": call, "failures": failures}, keep=86_400)
    if len(failures) == skill.settings["times"]:
        target = event.command or " ".join(event.paths)
        what = f"{event.tool_name} {target}".strip()[:200]
        skill.notify(f"The same call has failed {len(failures)} times running: {what}")


def fingerprint(event: events.AfterToolExecution) -> str:
    # A model words the description of one command anew each time.
    what = event.command or event.arguments
    call = json.dumps([event.tool_name, what], sort_keys=True, default=str)
    return hashlib.sha256(call.encode()).hexdigest()
