"""Follows each error until the same thing succeeds, or the session ends."""

import hashlib
import json
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache

from observers import SkillContext, events
from observers.events.meaning import target_of

#: The daemon lives long, and not every session is seen to end.
MAX_OPEN = 2000
MAX_LINKS = 50
MAX_CHARS = 1000
#: How long a chain that was open at an unload waits for the next process.
KEEP_SECONDS = 24 * 3600

Error = events.ToolError | events.AgentError
Outcome = events.AfterToolExecution | events.AfterConversationTurn
#: A project, a session, a tool and its target. The last two are `None` for the agent itself.
Key = tuple[str | None, str | None, str | None, str | None]


@dataclass
class Chain:
    chain_id: str
    started: float
    latest: float
    error: str | None
    errors: int = 0
    attempts: int = 0
    attempt_ids: list[str] = field(default_factory=list)

    def attempt(self, event: events.Event) -> None:
        self.attempts += 1
        self.latest = event.timestamp.timestamp()
        if self.attempts <= MAX_LINKS:
            self.attempt_ids.append(event.event_id)


chains: OrderedDict[Key, Chain] = OrderedDict()
#: A failure comes as an outcome and as an error. This holds the halves that have come alone.
halves: OrderedDict[tuple[object, ...], Chain] = OrderedDict()


def on_after_tool_execution(event: Outcome, skill: SkillContext) -> None:
    if event.status == "error":
        on_tool_error(event, skill)
    elif (chains or kept(skill)) and (chain := find(key := key_of(event), event, skill)):
        chain.attempt(event)
        if event.status == "ok":
            finish(key, skill, event)


def on_tool_error(event: Error | Outcome, skill: SkillContext) -> None:
    key, is_error = key_of(event), isinstance(event, Error)
    call = (*key[:3], getattr(event, "call_id", event.turn_id))
    chain = find(key, event, skill)
    if begun := halves.pop((*call, not is_error), None):
        if is_error and begun.errors == 1:
            begun.chain_id = event.event_id
        begun.latest = event.timestamp.timestamp()
        return
    if chain:
        chain.attempt(event)
    else:
        error = event.error and event.error[:MAX_CHARS]
        now = event.timestamp.timestamp()
        chain = chains[key] = Chain(event.event_id, now, now, error)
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
    if kept(skill):
        session = digest((event.project, event.session_id))
        for name in [name for name in kept(skill) if name.startswith(session)]:
            kept(skill).remove(name)
            (skill.state_dir / name).unlink(missing_ok=True)


def on_before_skill_unload(event: events.BeforeSkillUnload, skill: SkillContext) -> None:
    for key in list(chains) if event.name == skill.name else ():
        keep(key, skill)
        finish(key, skill)


def keep(key: Key, skill: SkillContext) -> None:
    """Leave a chain for the next process, as its session may go on. No content goes to disk."""
    chain = chains[key]
    alone = [half[3:] for half, owner in halves.items() if owner is chain]
    with suppress(OSError):
        saved = [asdict(chain) | {"error": None}, alone]
        (skill.state_dir / file_of(key)).write_text(json.dumps(saved))
        kept(skill).add(file_of(key))


def find(key: Key, event: events.Event, skill: SkillContext) -> Chain | None:
    """Return the open chain of `key`, which an earlier process may have begun."""
    if key not in chains and kept(skill) and (name := file_of(key)) in kept(skill):
        with suppress(OSError, ValueError):
            fields, alone = json.loads((skill.state_dir / name).read_text())
            # A replay may bring again the events that made the chain.
            if event.timestamp.timestamp() > fields["latest"]:
                kept(skill).remove(name)
                (skill.state_dir / name).unlink()
                chains[key] = Chain(**fields)
                halves.update({(*key[:3], *half): chains[key] for half in alone})
    return chains.get(key)


@cache
def kept(skill: SkillContext) -> set[str]:
    """Return the names of the chains' files, and remove the stale ones."""
    names = set()
    with suppress(OSError):
        for file in skill.state_dir.iterdir():
            if file.stat().st_mtime > time.time() - KEEP_SECONDS:
                names.add(file.name)
            else:
                file.unlink()
    return names


def file_of(key: Key) -> str:
    return f"{digest(key[:2])}-{digest(key[2:])}.json"


def digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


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
