"""Follows each error until the same thing succeeds, or the session ends."""

import hashlib
import json
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache

from observers import SkillContext, events
from observers.errors import ObserversError
from observers.events.meaning import target_of
from observers.spans.targets import target_in_words

#: The daemon lives long, and not every session is seen to end.
MAX_OPEN = 2000
MAX_LINKS = 50
MAX_CHARS = 1000
#: How long a chain that was open at an unload waits for the next process.
KEEP_SECONDS = 24 * 3600
#: The store holds 1 MiB. An entry's key and expiry take less than `ENTRY_BYTES`.
MAX_SAVED_BYTES, ENTRY_BYTES = 1_000_000, 100
CHAIN_FILES = f"{'?' * 16}-{'?' * 16}.json"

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
    #: The key's target, in words.
    target: str | None = None
    errors: int = 0
    attempts: int = 0
    attempt_ids: list[str] = field(default_factory=list)

    def attempt(self, event: events.Event) -> None:
        self.attempts += 1
        self.latest = event.timestamp.timestamp()
        if self.attempts <= MAX_LINKS:
            self.attempt_ids.append(event.event_id)


chains: OrderedDict[Key, Chain] = OrderedDict()
#: A failure has two halves, an outcome event and an error event. These are still unpaired.
halves: OrderedDict[tuple[object, ...], Chain] = OrderedDict()


def on_after_tool_execution(event: Outcome, skill: SkillContext) -> None:
    if event.status == "error":
        on_tool_error(event, skill)
    elif chains or saved_names(skill):
        key = key_of(event)
        if chain := find(key, event, skill):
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
        chain = chains[key] = Chain(event.event_id, now, now, error, describe(event))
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
    if saved_names(skill):
        session = digest((event.project, event.session_id))
        if names := {name for name in saved_names(skill) if name.startswith(session)}:
            saved_names(skill).difference_update(names)
            with suppress(OSError, ObserversError), skill.store.transaction():
                for name in names:
                    skill.store.pop(name, None)


def on_before_skill_unload(event: events.BeforeSkillUnload, skill: SkillContext) -> None:
    """Record the open chains, and save them for the next process: their sessions may go on."""
    if event.name != skill.name or not chains:
        return
    to_save = {name_of(key): to_json(chain) for key, chain in chains.items()}
    for key in list(chains):
        finish(key, skill)
    # A damaged store is not suppressed here, so that the user learns how to clear it.
    with suppress(OSError), skill.store.transaction():
        for name, saved in to_save.items():
            with suppress(ValueError):  # An id that is not valid Unicode.
                skill.store.set(name, saved, keep=KEEP_SECONDS)
        evict_oldest(skill)
        saved_names(skill).update(to_save)


def to_json(chain: Chain) -> list[object]:
    """Return a chain and its unpaired halves, without error or target: no content goes to disk."""
    unpaired = [half[3:] for half, owner in halves.items() if owner is chain]
    fields = asdict(chain) | {"error": None}
    del fields["target"]
    return [fields, unpaired]


def evict_oldest(skill: SkillContext) -> None:
    """Keep the store under its size limit, past which it would save nothing."""
    room = MAX_SAVED_BYTES
    for name, saved in sorted(skill.store.items(), key=lambda item: -item[1][0]["latest"]):
        room -= len(json.dumps(saved)) + ENTRY_BYTES
        if room < 0:
            del skill.store[name]


def find(key: Key, event: Error | Outcome, skill: SkillContext) -> Chain | None:
    """Return the open chain of `key`, which an earlier process may have begun."""
    if key not in chains and saved_names(skill) and name_of(key) in saved_names(skill):
        with suppress(OSError, ObserversError):
            resume(key, event, skill)
    return chains.get(key)


def resume(key: Key, event: Error | Outcome, skill: SkillContext) -> None:
    """Move a chain from the store to memory, unless it expired or another process took it."""
    name = name_of(key)
    with skill.store.transaction():
        saved = skill.store.get(name)
        # A replay may repeat the events that made the chain.
        if saved and event.timestamp.timestamp() <= saved[0]["latest"]:
            return
        skill.store.pop(name, None)
    saved_names(skill).remove(name)
    if saved:
        fields, unpaired = saved
        chains[key] = Chain(**fields, target=describe(event))
        halves.update({(*key[:3], *half): chains[key] for half in unpaired})


@cache
def saved_names(skill: SkillContext) -> set[str]:
    """Return the store's keys. They are cached, so an event of no chain reads no file."""
    with suppress(OSError, ObserversError):
        import_chain_files(skill)
        return set(skill.store)
    return set()


def import_chain_files(skill: SkillContext) -> None:
    """Move into the store the chains that are in the older format: a JSON file for each."""
    files = list(skill.state_dir.glob(CHAIN_FILES))
    if not files:
        return
    with skill.store.transaction():
        for file in files:
            # `set` refuses a chain that has expired, as its `keep` is not above 0.
            with suppress(OSError, ValueError):
                seconds_left = file.stat().st_mtime + KEEP_SECONDS - time.time()
                skill.store.set(file.stem, json.loads(file.read_text()), keep=seconds_left)
            file.unlink(missing_ok=True)
        evict_oldest(skill)


def name_of(key: Key) -> str:
    """Return a chain's key in the store. It is hashed, since a target is content."""
    return f"{digest(key[:2])}-{digest(key[2:])}"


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
        target=chain.target,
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
    target = target_of(event.arguments, event.command, event.paths)
    return event.project, event.session_id, event.tool_name, target


def describe(event: Error | Outcome) -> str | None:
    if isinstance(event, events.AgentError | events.AfterConversationTurn):
        return None
    return target_in_words(event.arguments, event.command, event.paths)
