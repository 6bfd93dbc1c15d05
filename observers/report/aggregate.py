"""One pass over the journal's entries, which gives every figure of a report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from observers import events
from observers.events import Event
from observers.journal.entries import Record
from observers.prices import Prices
from observers.report.chains import Chains
from observers.report.checkpoints import Checkpoints
from observers.report.formats import add_candidate, iso, keep_top
from observers.report.permissions import Permissions
from observers.report.projects import Edits
from observers.report.rerun import Rerun
from observers.report.sessions import COUNTED, SessionTotals
from observers.report.skills import SkillUse
from observers.report.tools import Tools
from observers.report.turns import Causes, Turns, turn_of
from observers.spans import Span, Tree

if TYPE_CHECKING:
    from observers.report.timeline import Timeline

#: How many turns, decisions and notifications the page lists, whose tables scroll.
LISTED_ON_PAGE = 2000

Entries = Iterable[tuple[Event | Record | None, str]]
_by_time = itemgetter("timestamp")


class Figures(Struct):
    """All that a report knows of some sessions. It is plain data, so it can be cached."""

    sessions: dict[str | None, SessionTotals] = {}
    turns: Turns = field(default_factory=Turns)
    tools: Tools = field(default_factory=Tools)
    permissions: Permissions = field(default_factory=Permissions)
    chains: Chains = field(default_factory=Chains)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    skills: SkillUse = field(default_factory=SkillUse)
    edits: Edits = {}
    #: The latest notifications, how many of them are listed, and how many there were.
    notifications: list[dict[str, Any]] = []
    listed: int = 100
    notified: int = 0
    projects: set[str | None] = set()
    #: The numbers of events and of records, by the value of the journal's `skills` column.
    seen: dict[str, int] = {}
    recorded: dict[str, int] = {}
    #: How many entries there were, and how many of them this release cannot read.
    entries: int = 0
    unreadable: int = 0

    @classmethod
    def listing(cls, most: int) -> "Figures":
        """Return empty figures that will list up to `most` turns, decisions and notifications."""
        return cls(turns=Turns(most), permissions=Permissions(most), listed=most)

    def merge(self, other: "Figures") -> None:
        """Add the figures of other sessions."""
        self.sessions |= other.sessions
        self.turns.merge(other.turns)
        self.tools.merge(other.tools)
        self.permissions.merge(other.permissions)
        self.chains.merge(other.chains)
        self.checkpoints.merge(other.checkpoints)
        self.skills.merge(other.skills)
        self.notifications = keep_top(
            self.notifications + other.notifications, self.listed, _by_time
        )
        self.notified += other.notified
        self.projects |= other.projects
        for root, edits in other.edits.items():
            self.edits[root] = Counter(self.edits.get(root)) + Counter(edits)
        for name in ("seen", "recorded"):
            setattr(self, name, Counter(getattr(self, name)) + Counter(getattr(other, name)))
        self.entries += other.entries
        self.unreadable += other.unreadable


def aggregate(entries: Entries, prices: Prices, timeline: "Timeline | None" = None) -> Figures:
    """Return the figures of `entries`, and fill `timeline` with them.

    Each session's entries must be in order. How sessions are interleaved changes no figure.
    """
    return _Aggregator(prices, timeline).run(entries)


class _Aggregator:
    """Hands each entry to the sections that count it."""

    def __init__(self, prices: Prices, timeline: "Timeline | None") -> None:
        self._prices, self._timeline, self._tree = prices, timeline, Tree()
        self._figures = figures = Figures() if timeline is None else Figures.listing(LISTED_ON_PAGE)
        self._totals: defaultdict[str | None, SessionTotals] = defaultdict(SessionTotals)
        self._causes = Causes()
        self._chains = Rerun("error-chains", figures.chains.add_found)
        reruns = self._chains, Rerun("checkpoints", figures.checkpoints.add_found)
        self._reruns = {kind: [r for r in reruns if kind in r.kinds] for kind in events.ALL}
        self._handlers: dict[type[Event], Callable[[Any], None]] = {
            events.PermissionRequested: figures.permissions.add_request,
            events.PermissionResolved: figures.permissions.add_decision,
            events.TrustVerification: figures.permissions.add_trust,
            events.AfterCheckpoint: figures.checkpoints.add,
            events.AfterFileEdit: self._add_edit,
            **dict.fromkeys(COUNTED, self._count),
        }

    def run(self, entries: Entries) -> Figures:
        figures, tree, timeline = self._figures, self._tree, self._timeline
        seen: defaultdict[str, int] = defaultdict(int)
        for entry, skills in entries:
            if not isinstance(entry, Event):
                self._add_record(entry, skills)
                continue
            seen[skills] += 1
            figures.projects.add(entry.project)
            kind = type(entry)
            for rerun in self._reruns[kind]:
                rerun.add(entry, skills)
            span = tree.add(entry)
            if kind in self._handlers:
                self._handlers[kind](entry)
            elif isinstance(entry, events.SkillInvoked):
                figures.skills.add(entry, turn_of(span))
            elif isinstance(entry, events.BeforeConversationTurn) and span:
                span.figures = self._causes.of(entry) or span.figures
            if timeline is not None:
                timeline.add_event(entry, skills, span)
            if span and span.end:
                for ended in tree.ended():
                    self._add_span(ended)
        figures.seen = dict(seen)
        figures.entries += sum(seen.values())
        return self._finish()

    def _finish(self) -> Figures:
        figures = self._figures
        self._tree.finish()
        for span in self._tree.ended():
            self._add_span(span)
        for name, session in self._tree.sessions.items():
            figures.sessions[name] = self._totals[name].with_span(session)
        figures.chains.unloading = True
        self._chains.finish()
        figures.turns.finish()
        figures.skills.finish()
        keep_top(figures.notifications, figures.listed, _by_time)
        return figures

    def _add_record(self, record: Record | None, skills: str) -> None:
        figures = self._figures
        figures.entries += 1
        if record is None:
            figures.unreadable += 1
            return
        if record.kind not in ("failure", "dropped"):
            figures.recorded[skills] = figures.recorded.get(skills, 0) + 1
        if record.kind == "notification":
            add_candidate(figures.notifications, _notification(record), figures.listed, _by_time)
            figures.notified += 1
        if record.scope == "system":
            if (record.skill, record.kind) == ("error-chains", "chain"):
                figures.chains.add_record(record)
            elif (record.skill, record.kind) == ("checkpoints", "commit"):
                figures.checkpoints.add_commit(record)
        if self._timeline is not None:
            turn = self._tree.turn_at(record.session_id, record.timestamp)
            self._timeline.add_record(record, skills, turn)

    def _add_edit(self, event: events.AfterFileEdit) -> None:
        edits = self._figures.edits.setdefault(event.project, {})
        edits[event.path] = edits.get(event.path, 0) + 1

    def _count(self, event: Event) -> None:
        self._totals[event.session_id].count(COUNTED[type(event)])

    def _add_span(self, span: Span) -> None:
        kind, status, took, cost = span.kind, span.status, span.duration_ms, None
        totals, turns = self._totals[span.key[1]], self._figures.turns
        totals.add(span, status, took)
        if kind == "turn":
            self._add_turn(span, totals)
        else:
            if kind == "tool":
                self._figures.tools.add(span, status, took)
            elif kind == "model" and span.end:
                cost = totals.usage.add_call(span.end, self._prices)
            turns.add_call(span, status, took, cost)
        if self._timeline is not None:
            self._timeline.add_span(span, cost)

    def _add_turn(self, span: Span, totals: SessionTotals) -> None:
        turns, turn, status, took = self._figures.turns, span.figures, span.status, span.duration_ms
        if span.end:
            totals.usage.add_turn(span.end)
        if turn and turn.prompt and span.first.origin == "agent":
            parts = turns.extend(span, status, took, unbroken=self._causes.is_latest(turn))
            totals.add_turn(turn, parts, span.end)
        else:
            turn = turns.add_turn(span, status, took)
            totals.add_turn(turn, turn.parts, span.end)
        self._causes.add(turn, span.end)


def _notification(record: Record) -> dict[str, Any]:
    return {
        "skill": record.skill,
        "scope": record.scope,
        "text": str(record.data.get("text", "")),
        "timestamp": iso(record.timestamp),
        "session_id": record.session_id,
    }
