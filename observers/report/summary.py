"""One pass over the journal, which gives every figure of a report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from observers import events
from observers.config import Price, load_config
from observers.events import Event
from observers.journal.entries import Record
from observers.journal.reader import Query, read_entries
from observers.paths import Project
from observers.report.chains import Chains
from observers.report.checkpoints import Checkpoints
from observers.report.formats import iso
from observers.report.permissions import Permissions
from observers.report.sessions import COUNTED, SessionTotals, totals_of
from observers.report.skills import SkillUse, observers_of
from observers.report.tools import Tools
from observers.report.usage import Usage
from observers.spans import Span, Tree

if TYPE_CHECKING:
    from observers.report.timeline import Timeline


def read_summary(here: Project, query: Query, timeline: "Timeline | None" = None) -> dict[str, Any]:
    """Return the JSON form of a report on the entries of `query`, and fill `timeline` with them.

    `here` gives the user's folders, and the project whose observers' states are shown.
    """
    config, warnings = load_config(here)
    tally = _Tally(config.prices, timeline)
    unreadable = 0
    for entry, skills in read_entries(here.folders.journal_file, query):
        if isinstance(entry, Event):
            tally.add_event(entry, skills)
        elif entry is not None:
            tally.add_record(entry, skills)
        else:
            unreadable += 1
    if unreadable:
        warnings.append(
            f"This release cannot read {unreadable:,} of the journal's entries, and leaves them "
            "out. Upgrade skill-observers."
        )
    return {**tally.finish(here, query), "warnings": warnings}


class _Tally:
    """Hands each entry to the sections that count it."""

    def __init__(self, prices: Mapping[str, Price], timeline: "Timeline | None") -> None:
        self._timeline = timeline
        self._tree = Tree()
        self._tools = Tools()
        self._usage = Usage(prices)
        self._permissions = Permissions()
        self._chains = Chains()
        self._checkpoints = Checkpoints()
        reruns = self._chains.rerun, self._checkpoints.rerun
        self._reruns = {kind: [r for r in reruns if kind in r.kinds] for kind in events.ALL}
        self._skill_use = SkillUse()
        self._totals: defaultdict[str | None, SessionTotals] = defaultdict(SessionTotals)
        self._projects: set[str | None] = set()
        self._seen: defaultdict[str, int] = defaultdict(int)
        self._recorded: Counter[str] = Counter()
        self._handlers: dict[type[Event], Callable[[Any], None]] = {
            events.PermissionRequested: self._permissions.add_request,
            events.PermissionResolved: self._permissions.add_decision,
            events.TrustVerification: self._permissions.add_trust,
            events.AfterCheckpoint: self._checkpoints.add,
            events.SkillInvoked: self._skill_use.add,
            **dict.fromkeys(COUNTED, self._count),
        }

    def add_event(self, event: Event, skills: str) -> None:
        self._seen[skills] += 1
        self._projects.add(event.project)
        for rerun in self._reruns[type(event)]:
            rerun.add(event, skills)
        if handler := self._handlers.get(type(event)):
            handler(event)
        span = self._tree.add(event)
        if self._timeline is not None:
            self._timeline.add_event(event, skills, span)
        if span and span.end:
            for ended in self._tree.ended():
                self._add_span(ended)

    def add_record(self, record: Record, skills: str) -> None:
        if record.kind not in ("failure", "dropped"):
            self._recorded[skills] += 1
        if record.scope == "system":
            if (record.skill, record.kind) == ("error-chains", "chain"):
                self._chains.add_record(record)
            elif (record.skill, record.kind) == ("checkpoints", "commit"):
                self._checkpoints.commits[record.session_id].add(record.event_id)
        if self._timeline is not None:
            turn = self._tree.turn_at(record.session_id, record.timestamp)
            self._timeline.add_record(record, skills, turn)

    def finish(self, here: Project, query: Query) -> dict[str, Any]:
        self._tree.finish()
        for span in self._tree.ended():
            self._add_span(span)
        usage = self._usage.finish()
        everything = self._tree.sessions.values()
        sessions = [
            {"session_id": name}
            | self._totals[name].to_dict(session)
            | self._usage.sessions[name].to_dict()
            for name, session in self._tree.sessions.items()
            if name is not None
        ]
        lengths = {name: session.duration_ms for name, session in self._tree.sessions.items()}
        narrowed = query.session is not None or query.project is not None
        roots = self._projects | {query.project if narrowed else str(here.root)}
        return {
            "filter": {
                "session": query.session,
                "project": query.project,
                "since": query.since and iso(query.since),
                "until": query.before and iso(query.before),
            },
            "totals": {
                "events": sum(self._seen.values()),
                "sessions": len(sessions),
                "first": iso(min(s.first for s in everything)) if everything else None,
                "last": iso(max(s.last for s in everything)) if everything else None,
                **totals_of(list(self._totals.values())),
                **self._usage.total.to_dict(),
            },
            "sessions": sessions,
            "tools": self._tools.rows(),
            "slowest": self._tools.slowest(),
            "usage": usage,
            "permissions": self._permissions.to_dict(),
            "chains": self._chains.finish(),
            "checkpoints": self._checkpoints.to_dict(lengths),
            "skills": self._skill_use.to_dict(here, sorted(filter(None, roots))),
            "observers": observers_of(here, query, self._seen, self._recorded),
        }

    def _count(self, event: Event) -> None:
        self._totals[event.session_id].counts[COUNTED[type(event)]] += 1

    def _add_span(self, span: Span) -> None:
        self._totals[span.last.session_id].add(span)
        cost = None
        if span.kind == "tool":
            self._tools.add(span)
        elif span.kind == "model" and span.end:
            cost = self._usage.add_call(span.end)
        elif span.kind == "turn" and span.end:
            self._usage.add_turn(span.end)
        if self._timeline is not None:
            self._timeline.add_span(span, cost)
