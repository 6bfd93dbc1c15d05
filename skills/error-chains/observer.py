"""Follows each error until the same thing succeeds, or the session ends."""

import json
import re
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from observers import SkillContext, events

#: The arguments that say what a call acts on, the most telling first.
TARGETS = ("file_path", "notebook_path", "command", "cmd", "url", "pattern", "path", "query")
PATCHED_FILE = re.compile(r"\*\*\* Begin Patch\n\*\*\* \w+ File: (.+)")
#: The daemon lives long, and not every session is seen to end.
MAX_OPEN = 2000
MAX_LINKS = 50
MAX_CHARS = 1000

Error = events.ToolError | events.AgentError
Outcome = events.AfterToolExecution | events.AfterConversationTurn
#: A project, a session, a tool and its target. The last two are `None` for the agent itself.
Key = tuple[str | None, str | None, str | None, str | None]


@dataclass
class Chain:
    chain_id: str
    started: float
    error: str | None
    errors: int = 0
    attempts: int = 0
    attempt_ids: list[str] = field(default_factory=list)

    def attempt(self, event: events.Event) -> None:
        self.attempts += 1
        if self.attempts <= MAX_LINKS:
            self.attempt_ids.append(event.event_id)


chains: OrderedDict[Key, Chain] = OrderedDict()
#: A failure comes as an outcome and as an error. This holds the halves that have come alone.
halves: OrderedDict[tuple[object, ...], Chain] = OrderedDict()


def on_after_tool_execution(event: Outcome, skill: SkillContext) -> None:
    if event.status == "error":
        on_tool_error(event, skill)
    elif chains and (key := key_of(event)) in chains:
        chains[key].attempt(event)
        if event.status == "ok":
            finish(key, skill, event)


def on_tool_error(event: Error | Outcome, skill: SkillContext) -> None:
    key, is_error = key_of(event), isinstance(event, Error)
    call = (*key[:3], getattr(event, "call_id", event.turn_id))
    if chain := halves.pop((*call, not is_error), None):
        if is_error and chain.errors == 1:
            chain.chain_id = event.event_id
        return
    if chain := chains.get(key):
        chain.attempt(event)
    else:
        error = event.error and event.error[:MAX_CHARS]
        chain = chains[key] = Chain(event.event_id, event.timestamp.timestamp(), error)
    chain.errors += 1
    halves[*call, is_error] = chain
    if len(halves) > MAX_LINKS:
        halves.popitem(last=False)
    if len(chains) > MAX_OPEN:
        finish(next(iter(chains)), skill)


on_after_conversation_turn = on_after_tool_execution
on_agent_error = on_tool_error


def on_session_end(event: events.SessionEnd, skill: SkillContext) -> None:
    for key in [key for key in chains if key[:2] == (event.project, event.session_id)]:
        finish(key, skill)


def on_before_skill_unload(event: events.BeforeSkillUnload, skill: SkillContext) -> None:
    for key in list(chains) if event.name == skill.name else ():
        finish(key, skill)


def finish(key: Key, skill: SkillContext, success: events.Event | None = None) -> None:
    chain = chains.pop(key)
    for half in [half for half, owner in halves.items() if owner is chain]:
        del halves[half]
    took = success and round((success.timestamp.timestamp() - chain.started) * 1000, 3)
    # `target` and `error` are among the keys that `content = "off"` withholds.
    skill.record(
        "chain",
        chain_id=chain.chain_id,
        outcome="resolved" if success else "unresolved",
        tool=key[2],
        target=key[3],
        error=chain.error,
        errors=chain.errors,
        attempts=chain.attempts,
        attempt_ids=chain.attempt_ids,
        resolved_by=success and success.event_id,
        time_to_resolve_ms=took,
        session_id=key[1],
    )


def key_of(event: Error | Outcome) -> Key:
    if isinstance(event, events.AgentError | events.AfterConversationTurn):
        return event.project, event.session_id, None, None
    return event.project, event.session_id, event.tool_name, target_of(event.arguments)


def target_of(arguments: Mapping[str, Any]) -> str:
    """Return the file, command or address that a call acts on, or else all its arguments."""
    for name in TARGETS:
        if isinstance(value := arguments.get(name), str):
            patched = PATCHED_FILE.match(value)
            return (patched[1] if patched else value.strip())[:MAX_CHARS]
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False)[:MAX_CHARS] * bool(arguments)
