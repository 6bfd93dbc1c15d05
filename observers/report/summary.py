"""One pass over the journal, which gives every figure of a report."""

from collections import Counter, defaultdict, deque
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
from observers.report.pruned import add_pruned
from observers.report.sessions import COUNTED, SessionTotals, totals_of
from observers.report.skills import SkillUse, observers_of
from observers.report.tools import Tools
from observers.report.turns import Turns, turn_of
from observers.report.usage import Usage
from observers.spans import Span, Tree

if TYPE_CHECKING:
    from observers.report.timeline import Timeline

NOTIFICATIONS = 100
#: How many turns, decisions and notifications the page lists, whose tables scroll.
LISTED_ON_PAGE = 2000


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
    summary = tally.finish(here, query)
    if pruned := summary["totals"]["pruned_events"]:
        warnings.append(
            f"The journal has pruned {pruned:,} of these events. Tokens, cost and the counts of "
            "turns and calls include them. Times, files, skills and the tools' table do not."
        )
    return {**summary, "warnings": warnings}


class _Tally:
    """Hands each entry to the sections that count it."""

    def __init__(self, prices: Mapping[str, Price], timeline: "Timeline | None") -> None:
        self._timeline = timeline
        latest = None if timeline is None else LISTED_ON_PAGE
        self._tree = Tree()
        self._tools = Tools()
        self._usage = Usage(prices)
        self._permissions = Permissions(latest)
        self._chains = Chains()
        self._checkpoints = Checkpoints()
        reruns = self._chains.rerun, self._checkpoints.rerun
        self._reruns = {kind: [r for r in reruns if kind in r.kinds] for kind in events.ALL}
        self._skill_use = SkillUse()
        self._turns = Turns(latest)
        self._files: Counter[str] = Counter()
        self._notifications: deque[Record] = deque(maxlen=latest or NOTIFICATIONS)
        self._notified = 0
        self._totals: defaultdict[str | None, SessionTotals] = defaultdict(SessionTotals)
        self._projects: set[str | None] = set()
        self._seen: defaultdict[str, int] = defaultdict(int)
        self._recorded: Counter[str] = Counter()
        self._handlers: dict[type[Event], Callable[[Any], None]] = {
            events.PermissionRequested: self._permissions.add_request,
            events.PermissionResolved: self._permissions.add_decision,
            events.TrustVerification: self._permissions.add_trust,
            events.AfterCheckpoint: self._checkpoints.add,
            events.AfterFileEdit: lambda event: self._files.update([event.path]),
            **dict.fromkeys(COUNTED, self._count),
        }

    def add_event(self, event: Event, skills: str) -> None:
        self._seen[skills] += 1
        self._projects.add(event.project)
        for rerun in self._reruns[type(event)]:
            rerun.add(event, skills)
        span = self._tree.add(event)
        if handler := self._handlers.get(type(event)):
            handler(event)
        elif type(event) is events.SkillInvoked:
            self._skill_use.add(event, turn_of(span))
        if self._timeline is not None:
            self._timeline.add_event(event, skills, span)
        if span and span.end:
            for ended in self._tree.ended():
                self._add_span(ended)

    def add_record(self, record: Record, skills: str) -> None:
        if record.kind not in ("failure", "dropped"):
            self._recorded[skills] += 1
        if record.kind == "notification":
            self._notifications.append(record)
            self._notified += 1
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
        journal = here.folders.journal_file
        pruned = add_pruned(journal, query, self._tree.sessions, self._totals, self._usage)
        usage = self._usage.finish()
        named = [session for name, session in self._tree.sessions.items() if name is not None]
        # Beside sessions, what has none is mostly our own loading and unloading.
        worked = None in self._totals or not named
        everything = list(self._tree.sessions.values()) if worked else named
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
                "events": sum(self._seen.values()) + pruned,
                "pruned_events": pruned,
                "sessions": len(sessions),
                "first": iso(min(s.first for s in everything)) if everything else None,
                "last": iso(max(s.last for s in everything)) if everything else None,
                "notifications": self._notified,
                **totals_of(list(self._totals.values())),
                **self._usage.total.to_dict(),
            },
            "sessions": sessions,
            "turns": self._turns.latest(),
            "slowest_turns": self._turns.slowest(),
            "files": [{"path": path, "edits": edits} for path, edits in self._files.most_common()],
            "notifications": [*map(_notification, self._notifications)],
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
        totals = self._totals[span.last.session_id]
        totals.add(span)
        cost = None
        if span.kind == "tool":
            self._tools.add(span)
        elif span.kind == "model" and span.end:
            cost = self._usage.add_call(span.end)
        elif span.kind == "turn" and span.end:
            self._usage.add_turn(span.end)
        if span.kind == "turn":
            totals.add_turn(self._turns.add_turn(span), span.end)
        else:
            self._turns.add_call(span, cost)
        if self._timeline is not None:
            self._timeline.add_span(span, cost)


def _notification(record: Record) -> dict[str, Any]:
    return {
        "skill": record.skill,
        "scope": record.scope,
        "text": str(record.data.get("text", "")),
        "timestamp": iso(record.timestamp),
        "session_id": record.session_id,
    }
