"""The live sessions of every host: their projects, their translation, and their sudden ends."""

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from observers.daemon import processes
from observers.daemon.checkpoint import HostState, Origin
from observers.daemon.environment import DESKTOP
from observers.daemon.gate import Verdict
from observers.daemon.outbox import Arrival
from observers.daemon.spool import Item
from observers.events import Event
from observers.hosts import HOSTS, Translator, find_host
from observers.hosts.payload import Payload, parse
from observers.hosts.state import Session
from observers.paths import Folders, Project
from observers.util.values import as_text

_ENDED_KEPT = 100
_FORGOTTEN_AFTER = timedelta(days=7)


class Sessions:
    def __init__(self, hosts: dict[str, HostState], folders: Folders) -> None:
        self._hosts, self._folders = hosts, folders

    def translate(self, item: Item, fields: Mapping[str, str], data: bytes) -> Iterator[Arrival]:
        """Yield what comes of a payload, or raise `ValueError` if it is of no use."""
        host = find_host(item.host)
        state = self._hosts.setdefault(host.name, HostState())
        try:
            payload = parse(data)
        except ValueError as error:
            raise ValueError(f"not JSON: {error}") from None
        said = Payload(payload)
        session_id = as_text(said.name("session_id") or "")
        starts = said.get("hook_event_name") == "SessionStart" and said.get("source") != "compact"
        if starts and _is_gone(state.origins.get(session_id)):
            yield self.crash(host.name, session_id, item.at)

        verdict = Verdict.decode(fields["gate"]) if "gate" in fields else None
        events = Translator(host, state.sessions).feed(
            payload, key=item.key, at=item.at, denial=verdict.denial if verdict else None
        )
        state.last_event = item.at
        if session_id not in state.sessions:
            return
        # A session stays with the project in which it began, wherever the agent goes.
        if starts or session_id not in state.origins:
            root = self._root(said.text("cwd"), fields.get("cwd"))
            state.origins[session_id] = Origin(project=root, seen=item.at)
        origin = state.origins[session_id]
        _note_process(origin, fields)
        origin.seen = item.at
        origin.desktop = {name: as_text(fields[name]) for name in DESKTOP if fields.get(name)}
        yield _arrival(origin, events, verdict)
        if state.sessions[session_id].ended:
            _retire(state, session_id)

    def gone(self) -> set[tuple[str, str]]:
        """Return the host and id of each open session whose process has ended."""
        return {
            (name, session_id)
            for name, state in self._hosts.items()
            for session_id, origin in state.origins.items()
            if _is_gone(origin)
        }

    def crash(self, host: str, session_id: str, at: datetime) -> Arrival:
        state = self._hosts[host]
        origin, key = state.origins[session_id], f"crash-{os.urandom(8).hex()}"
        events = Translator(HOSTS[host], state.sessions).crash(session_id, key=key, at=at)
        # The session is kept a while, in case it is alive where we cannot see.
        origin.crashed = True
        return _arrival(origin, events)

    def forget_stale(self) -> Iterator[Arrival]:
        """Complete sessions that have long been silent and whose process we cannot see."""
        for name, state in self._hosts.items():
            for session_id, origin in list(state.origins.items()):
                alive = origin.certain and not origin.crashed
                if not alive and datetime.now(UTC) - origin.seen > _FORGOTTEN_AFTER:
                    only = Translator(HOSTS[name], {session_id: state.sessions[session_id]})
                    yield _arrival(origin, only.finish(key=f"stale-{os.urandom(8).hex()}"))
                    _retire(state, session_id)

    def _root(self, *folders: str | None) -> str:
        usable = (as_text(f) for f in folders if f and os.path.isabs(f) and "\0" not in f)
        return as_text(str(Project.find(next(usable, self._folders.home), self._folders).root))


def _arrival(origin: Origin, events: list[Event], verdict: Verdict | None = None) -> Arrival:
    placed = [replace(event, project=origin.project) for event in events]
    return Arrival(origin.project, placed, origin.desktop, verdict)


def _note_process(origin: Origin, fields: Mapping[str, str]) -> None:
    """Believe a process id that the host gave us, or a parent that two hooks had in common."""
    given = fields.get("pid") or fields.get("parent") or ""
    pid = int(given) if given.isdecimal() and len(given) < 10 else None
    if pid != origin.pid:
        origin.pid, origin.certain = pid, bool(pid and fields.get("pid"))
        origin.birth = processes.birth(pid) if pid else None
    elif pid:
        origin.certain = True


def _is_gone(origin: Origin | None) -> bool:
    if origin is None or origin.crashed or not origin.certain or origin.pid is None:
        return False
    now = processes.birth(origin.pid)
    return now is None or now != origin.birth


def _retire(state: HostState, session_id: str) -> None:
    """Keep only enough to ignore a second end, and to notice a new model on resuming."""
    old = state.sessions.pop(session_id)
    del state.origins[session_id]
    state.sessions[session_id] = Session(
        session_id=old.session_id, since=old.since, ended=True, model=old.model
    )
    for stale in [key for key, session in state.sessions.items() if session.ended][:-_ENDED_KEPT]:
        del state.sessions[stale]
