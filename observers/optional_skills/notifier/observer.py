# /// script
# [tool.observers.settings]
# wait_seconds = 20.0
# long_turn_seconds = 60.0
# question_tools = ["AskUserQuestion", "ask_user", "request_user_input", "question"]
# ///
"""Tells you when the agent waits for you, finishes a long turn or crashes."""

from collections.abc import Callable

from observers import SkillContext, events

Ask = events.PermissionRequested | events.BeforeToolExecution

#: What each agent of each session last asked, and how to call off the notification.
waiting: dict[tuple[str | None, str | None], tuple[Ask, Callable[[], object]]] = {}
#: For each session: when its last prompt came, and how many tasks ran in the background by then.
jobs: dict[str | None, tuple[float, int]] = {}
tasks: dict[str | None, int] = {}


def observe(event: events.Event, skill: SkillContext) -> None:
    for who, (ask, cancel) in list(waiting.items()):
        if ask.session_id == event.session_id and answers(event, ask):
            cancel()
            del waiting[who]

    match event:
        case events.PermissionRequested(asks="question"):
            tell_unless_answered(event, f"The agent needs you: {event.reason}"[:300], skill)
        case events.BeforeToolExecution() | events.PermissionRequested() if (
            event.tool_name in skill.settings["question_tools"]
        ):
            tell_unless_answered(event, "The agent needs you: it has a question.", skill)
        case events.PermissionRequested():
            # The answer is not always known until the call ends, so it may be running by now.
            call = f"{event.tool_name} {event.command or ' '.join(event.paths)}".strip()[:200]
            text = f"The agent asked for permission, and has not moved on since: {call}"
            tell_unless_answered(event, text, skill)
        case events.AfterConversationTurn(status="error", inferred=False):
            skill.notify(f"The agent stopped with an error. {event.error or ''}".strip()[:300])
        case events.AfterConversationTurn():
            tell_if_finished(event, skill)
        case events.AppCrash():
            skill.notify("The agent crashed.")


def tell_if_finished(turn: events.AfterConversationTurn, skill: SkillContext) -> None:
    """The work is done once all that it began has ended. An earlier prompt's server may run on."""
    session, now = turn.session_id, turn.timestamp.timestamp()
    if turn.origin == "user" or session not in jobs:
        jobs[session] = now - (turn.duration_ms or 0) / 1000, tasks.get(session, 0)
    tasks[session] = turn.background_tasks or 0
    began, earlier_tasks = jobs[session]
    if tasks[session] <= earlier_tasks:
        del jobs[session]
        seconds = round(now - began, 3)
        if turn.status == "ok" and seconds >= skill.settings["long_turn_seconds"]:
            skill.notify(f"The agent finished after {seconds // 60:.0f}m {int(seconds % 60)}s.")


def tell_unless_answered(ask: Ask, text: str, skill: SkillContext) -> None:
    timer = skill.later(skill.settings["wait_seconds"], lambda: skill.notify(text))
    waiting[ask.session_id, ask.agent_id] = ask, timer.cancel


def answers(event: events.Event, ask: Ask) -> bool:
    """Say whether `event` shows that the agent no longer waits on `ask`."""
    if isinstance(event, events.SessionEnd | events.AppCrash):
        return True
    if event.agent_id != ask.agent_id:
        return False
    if isinstance(event, events.PermissionResolved | events.AfterToolExecution):
        return event.call_id == ask.call_id
    if isinstance(event, events.BeforeToolExecution):
        # Calls made side by side begin together. A later one follows a refusal.
        return (event.timestamp - ask.timestamp).total_seconds() > 1
    return True
