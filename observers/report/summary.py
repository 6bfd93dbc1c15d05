"""The JSON form of a report."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from observers.config import load_config
from observers.daemon import agents
from observers.daemon.layout import Layout
from observers.events import AfterModelCall
from observers.journal.reader import Query, pruned_sessions, pruned_usage, read_entries
from observers.journal.report_cache import PART_ENTRIES
from observers.paths import Project
from observers.prices import Prices
from observers.report.aggregate import Figures, aggregate
from observers.report.formats import brief, iso
from observers.report.parts import OnProgress, read_figures
from observers.report.projects import Projects, file_rows
from observers.report.sessions import SessionTotals, by_model, total_of, totals_of
from observers.report.skills import observers_of
from observers.report.turns import PROMPT_CHARS

if TYPE_CHECKING:
    from observers.report.timeline import Timeline


def read_summary(
    here: Project,
    query: Query,
    timeline: "Timeline | None" = None,
    *,
    fork: bool = False,
    progress: OnProgress = lambda read, total: None,
    part_entries: int = PART_ENTRIES,
) -> dict[str, Any]:
    """Return the JSON form of a report on the entries of `query`, and fill `timeline` with them.

    `here` gives the user's folders, and the project whose observers' states are shown. Only a
    process of our own, with one thread, may let this `fork`. `progress` and `part_entries` are
    for a large journal: see `read_figures`.
    """
    config, warnings = load_config(here)
    journal, prices = here.folders.journal_file, Prices(config.prices)
    if timeline is None:
        figures = read_figures(
            journal, query, prices, fork=fork, progress=progress, part_entries=part_entries
        )
    else:
        figures = aggregate(read_entries(journal, query), prices, timeline)
    if figures.unreadable:
        warnings.append(
            f"This release cannot read {figures.unreadable:,} of the journal's entries, and leaves "
            "them out. Upgrade skill-observers."
        )
    if pruned := _add_pruned(journal, query, figures.sessions, prices):
        warnings.append(
            f"The journal has pruned {pruned:,} of these events. Tokens, cost and the counts of "
            "turns and calls include them. Times, files, skills and the tools' table do not."
        )
    for name in agents.unsettled(Layout(here.folders).checkpoint) & figures.sessions.keys():
        figures.sessions[name].usage.turns.partial = True
    return {**_to_dict(figures, pruned, here, query), "warnings": warnings}


def _to_dict(figures: Figures, pruned: int, here: Project, query: Query) -> dict[str, Any]:
    sessions = dict(sorted(figures.sessions.items(), key=lambda pair: pair[1].first))
    named = {name: session for name, session in sessions.items() if name is not None}
    # Events with no session are mostly our own loading and unloading, so their times count only
    # if they include real work, or if there is no session at all.
    worked = not named or (None in sessions and sessions[None].worked)
    timed = list((sessions if worked else named).values())
    usages = [session.usage for session in sessions.values()]
    lengths = {name: session.duration_ms for name, session in sessions.items()}
    narrowed = query.session is not None or query.project is not None
    roots = figures.projects | {query.project if narrowed else str(here.root)}
    projects = Projects(named, figures.edits, here.folders.home)
    files: Counter[str] = Counter()
    for edits in figures.edits.values():
        files.update(edits)
    return {
        "filter": {
            "session": query.session,
            "project": query.project,
            "since": query.since and iso(query.since),
            "until": query.before and iso(query.before),
        },
        "totals": {
            "events": sum(figures.seen.values()) + pruned,
            "pruned_events": pruned,
            "sessions": len(named),
            "first": iso(min(s.first for s in timed)) if timed else None,
            "last": iso(max(s.last for s in timed)) if timed else None,
            "notifications": figures.notified,
            **totals_of(list(sessions.values())),
            **total_of(usages).to_dict(),
        },
        "sessions": [{"session_id": name, **session.to_dict()} for name, session in named.items()],
        "projects": projects.rows(),
        "turns": figures.turns.latest_rows(),
        "slowest_turns": figures.turns.slowest_rows(),
        "files": file_rows(files),
        "outside_edits": projects.outside_edits(),
        "notifications": figures.notifications,
        "tools": figures.tools.rows(),
        "slowest": figures.tools.slowest(),
        "usage": by_model(usages),
        "permissions": figures.permissions.to_dict(),
        "chains": figures.chains.rows(),
        "checkpoints": figures.checkpoints.to_dict(lengths),
        "skills": figures.skills.to_dict(here, sorted(filter(None, roots))),
        "observers": observers_of(here, query, figures.seen, figures.recorded),
    }


def _add_pruned(
    journal: Path, query: Query, sessions: dict[str | None, SessionTotals], prices: Prices
) -> int:
    """Add the usage and counts of pruned events to `sessions`, and return how many there were."""
    pruned, totals = 0, defaultdict(SessionTotals, sessions)
    for event in pruned_usage(journal, query):
        session = totals[event.session_id]
        session.extend_to(event.timestamp, event.timestamp, event.host, event.project)
        if isinstance(event, AfterModelCall):
            session.usage.add_call(event, prices)
            session.count("model_calls")
        else:
            session.usage.add_turn(event)
        pruned += event.session_id is None  # No summary counts it.
    for summary in pruned_sessions(journal, query):
        session = totals[summary.session_id]
        session.extend_to(summary.first, summary.last, summary.host, summary.project)
        session.prompt = brief(summary.prompt, PROMPT_CHARS) or session.prompt
        session.branch = session.branch or summary.branch
        pruned += summary.events
        for name, number in summary.counts.items():
            session.count(name, number)
    sessions |= totals
    return pruned
