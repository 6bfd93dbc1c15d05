"""Sub-agents and commands that outlive the turn which began them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from observers.events import AfterConversationTurn, BeforeConversationTurn, Status
from observers.hosts.engine.payload import Payload
from observers.hosts.engine.step import Step

#: How a task reports to the model in Claude Code, and in the agents that follow it.
NOTIFICATION = "<task-notification>"
#: A task's statuses, where it has ended.
FINAL: dict[str | None, Status] = {
    "completed": "ok",
    "failed": "error",
    "killed": "interrupted",
    "stopped": "interrupted",
    "cancelled": "interrupted",
}
_TASK_ID = r"<task-id>(.*?)</task-id>"
#: From here on, a notification quotes the task, which may say anything.
_QUOTED = r"<summary>|<result>|<event>"


def notified_task(text: str) -> str | None:
    found = re.search(_TASK_ID, text)
    return found[1] if found else None


def ended_in(text: str) -> Iterator[tuple[str, Status]]:
    """Yield each task that the notifications give a final status. A monitor's event has none."""
    for notification in text.split(NOTIFICATION)[1:]:
        head = re.split(_QUOTED, notification, maxsplit=1)[0]
        status = re.search(r"<status>(\w+)</status>", head)
        if status and status[1] in FINAL:
            yield from ((task_id, FINAL[status[1]]) for task_id in re.findall(_TASK_ID, head))


def end_task(step: Step, task_id: str | None, status: Status) -> None:
    """Note a task's end. A sub-agent that succeeds has a hook of its own, with its answer."""
    if task_id:
        step.session.end_task(task_id)
        if status != "ok":
            step.end_agent(task_id, status, inferred=True)


@contextmanager
def inferring_turns(step: Step) -> Iterator[None]:
    """Emit an empty turn for each task that ends in the block, while the agent is idle.

    Only for an agent that takes no turn then, so that its `background_tasks` still reaches 0.
    """
    session = step.session
    running = {task_id: task for task_id, task in session.tasks.items() if task.running}
    yield
    for task_id, task in running.items():
        if step.host.ignores_task_ends and not (task.running or session.turn):
            turn = {"turn_id": f"{step.key}-{task_id}", "agent_id": None, "inferred": True}
            turn |= {"origin": "agent", "prompt": task.prompt}
            step.emit(BeforeConversationTurn, **turn)
            step.emit(AfterConversationTurn, background_tasks=session.running_tasks, **turn)


def own_prompt_row(step: Step, row: Payload) -> None:
    """Start a turn that the agent gave itself with no hook, unless its row comes too late."""
    session = step.session
    in_time = step.at and not (session.turn_ended and step.at < session.turn_ended)
    if in_time and step.agent_id is None and not session.turn:
        step.start_own_turn(row.name("turn_id"), row.name("task_id"))


def task_ended_row(step: Step, row: Payload) -> None:
    end_task(step, row.name("task_id"), row.get("status"))


def agent_ended_row(step: Step, row: Payload) -> None:
    agent = step.session.agents.get(step.agent_id or "")
    # A sub-agent can be given more work, so the row may be about an earlier run.
    if agent and agent.started and step.at and agent.started < step.at:
        end_task(step, step.agent_id, row.get("status"))
