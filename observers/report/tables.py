"""A summary in words and tables, which the terminal and the page both show."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from observers.report.formats import brief, cost, duration, local_time
from observers.util.text import count

Summary = dict[str, Any]
#: How many rows of a list that grows with the journal are shown. The JSON form has them all.
MAX_ROWS = 15


class Table(NamedTuple):
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def subject(summary: Summary) -> str:
    """Say what a report is about."""
    chosen = summary["filter"]
    parts = [f"{name} {chosen[name]}" for name in ("session", "project") if chosen[name]]
    parts += [f"{name} {local_time(chosen[name])}" for name in ("since", "until") if chosen[name]]
    words = ", ".join(parts) or "the whole journal"
    return words[0].upper() + words[1:]


def period(summary: Summary) -> str:
    totals = summary["totals"]
    if not totals["events"]:
        return "No events"
    first, last = local_time(totals["first"]), local_time(totals["last"])
    sessions = f" in {count(totals['sessions'], 'session')}" if totals["sessions"] > 1 else ""
    until = "" if first == last else f" to {last.removeprefix(first[:11])}"
    return f"{count(totals['events'], 'event')}{sessions}, {first}{until}"


def tables(summary: Summary) -> list[Table]:
    """Return the tables that have something to say."""
    parts = [_activity, _tools, _usage, _permissions, _chains]
    parts += [_checkpoints, _patterns, _skills, _observers]
    return [table for part in parts for table in part(summary) if table.rows]


def sessions_table(sessions: Sequence[dict[str, Any]], note: str = "") -> Table:
    head = ("Session", "Host", "Started", "Length", "Turns", "Tools", "Errors", "Cost", "Project")
    rows = [
        (
            *(s["session_id"], s["host"] or "-", local_time(s["first"])),
            duration(s["duration_ms"]),
            *_numbers(s, "turns", "tool_calls"),
            f"{s['tool_errors'] + s['agent_errors']:,}",
            cost(s) if s["model_calls"] or s["input_tokens"] else "-",
            s["project"] or "-",
        )
        for s in sessions
    ]
    return Table("Sessions", head, rows, note)


def _activity(summary: Summary) -> Iterator[Table]:
    totals, sessions = summary["totals"], summary["sessions"]
    if len(sessions) > 1:
        yield sessions_table(*_latest(sessions, "`observers report --sessions` lists them all"))
    counted = {
        "turns": "turn_ms",
        "model_calls": "model_ms",
        "tool_calls": "tool_ms",
        "sub_agents": "sub_agent_ms",
        "compactions": "compaction_ms",
        **dict.fromkeys(("model_switches", "restores", "rollbacks", "agent_errors", "crashes"), ""),
    }
    rows = [
        (_words(name), f"{totals[name]:,}", duration(totals.get(time) or None))
        for name, time in counted.items()
        if totals[name]
    ]
    yield Table("Activity", ("What", "Count", "Time"), rows)


def _tools(summary: Summary) -> Iterator[Table]:
    tools = summary["tools"]
    rows = [
        (
            tool["name"],
            *_numbers(tool, "calls", "errors", "denied"),
            duration(tool["total_ms"] if tool["timed"] else None),
            *(duration(tool["median_ms"]), duration(tool["p95_ms"])),
        )
        for tool in tools
    ]
    untimed = sum(tool["calls"] - tool["denied"] - tool["timed"] for tool in tools)
    unfinished = sum(tool["unfinished"] for tool in tools)
    notes = [f"The host gave no time for {count(untimed, 'call')}."] if untimed else []
    notes += [f"Not counted: {count(unfinished, 'call')} with no end yet."] if unfinished else []
    head = ("Tool", "Calls", "Errors", "Denied", "Total", "Median", "95th")
    yield Table("Time by tool", head, rows, " ".join(notes))
    rows = [
        (call["name"], duration(call["duration_ms"]), call["status"], brief(call["target"]))
        for call in summary["slowest"]
    ]
    yield Table("Slowest calls", ("Tool", "Time", "Status", "Target"), rows)


def _usage(summary: Summary) -> Iterator[Table]:
    models, totals = summary["usage"], summary["totals"]
    total = {**totals, "model": "Total", "calls": totals["model_calls"]}
    shown = [*models, total] if len(models) > 1 else models
    tokens = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    rows = [(row["model"], *_numbers(row, "calls", *tokens), cost(row)) for row in shown]
    unpriced = any(m["cost_usd"] is None and m["calls"] and m["input_tokens"] for m in models)
    note = "To price an unknown model, add it under [prices] in config.toml." if unpriced else ""
    head = ("Model", "Calls", "Input", "Cache read", "Cache write", "Output", "Cost")
    yield Table("Tokens and cost", head, rows, note)


def _permissions(summary: Summary) -> Iterator[Table]:
    permissions = summary["permissions"]
    counts = ("requested", "allowed", "denied", "unknown")
    rows = [(tool["name"] or "-", *_numbers(tool, *counts)) for tool in permissions["tools"]]
    yield Table("Permissions", ("Tool", *map(_words, counts)), rows)
    rows = [
        (
            *(local_time(row["timestamp"]), row["tool"] or "-", row["decision"]),
            *(brief(row["target"], 40), brief(row["reason"])),
        )
        for row in permissions["decisions"][-MAX_ROWS:]
    ]
    yield Table("Latest decisions", ("When", "Tool", "Decision", "Target", "Reason"), rows)
    trust, note = _latest([row for row in permissions["trust"] if row["name"]])
    rows = [(row["name"], row["decision"] or "-", row["path"] or "-") for row in trust]
    yield Table("Trust", ("Skill", "Decision", "Folder"), rows, note)


def _chains(summary: Summary) -> Iterator[Table]:
    chains, note = _latest(summary["chains"])
    rows = [
        (
            *(chain["tool"] or "(agent)", chain["outcome"], f"{chain['attempts']:,}"),
            duration(chain["time_to_resolve_ms"]),
            *(brief(chain["target"], 40), brief(chain["error"])),
        )
        for chain in chains
    ]
    resolved = sum(chain["outcome"] == "resolved" for chain in summary["chains"])
    note = f"{resolved:,} of {len(summary['chains']):,} resolved. {note}".strip()
    head = ("Tool", "Outcome", "Attempts", "Resolved in", "Target", "First error")
    yield Table("Error chains", head, rows, note)


def _checkpoints(summary: Summary) -> Iterator[Table]:
    checkpoints = summary["checkpoints"]
    sessions, note = _latest(checkpoints["sessions"])
    rows = [
        (
            *(s["session_id"] or "-", duration(s["duration_ms"]), *_numbers(s, "commits")),
            "-" if s["commits_per_hour"] is None else f"{s['commits_per_hour']:,.1f}",
            *(f"{s['checkpoints']:,}", s["trend"] or "-"),
            ("... " if s["scores"][8:] else "") + ", ".join(f"{n:.0f}" for n in s["scores"][-8:]),
        )
        for s in sessions
    ]
    if checkpoints["failed"]:
        note = f"Not counted: {checkpoints['failed']:,} refused or failed. {note}".strip()
    head = ("Session", "Length", "Commits", "Per hour", "Checkpoints", "Trend", "Scores")
    yield Table("Checkpoints", head, rows, note)


def _patterns(summary: Summary) -> Iterator[Table]:
    patterns = summary["checkpoints"]["patterns"]
    rows = [
        (
            *(*_numbers(pattern, "checkpoints", "sessions"), f"{pattern['mean_score']:.0f}"),
            *(brief(", ".join(pattern[kind])) or "-" for kind in ("tools", "skills", "files")),
        )
        for pattern in patterns[:MAX_ROWS]
    ]
    more = len(patterns) - len(rows)
    note = f"--json has {more:,} more." if more else ""
    head = ("Checkpoints", "Sessions", "Score", "Tools", "Skills", "Files")
    yield Table("What led to high scores", head, rows, note)


def _skills(summary: Summary) -> Iterator[Table]:
    skills = summary["skills"]
    rows = [(s["name"], f"{s['uses']:,}", local_time(s["last_used"])) for s in skills["used"]]
    rows += [
        (s["name"], "0", f"never ({s['scope']} {'observer' if s['observes'] else 'skill'})")
        for s in skills["never_used"]
    ]
    yield Table("Skills", ("Skill", "Uses", "Last used"), rows)


def _observers(summary: Summary) -> Iterator[Table]:
    rows = [
        (
            *(f"{o['scope']}:{o['name']}", o["state"] or "-"),
            *_numbers(o, "events", "records", "failures", "dropped"),
            brief(o["last_failure"]),
        )
        for o in summary["observers"]
    ]
    head = ("Observer", "State", "Events", "Records", "Failures", "Dropped", "Last failure")
    yield Table("Observers", head, rows)


def _latest(
    rows: list[dict[str, Any]], rest: str = "--json has them all"
) -> tuple[list[dict[str, Any]], str]:
    note = f"The latest {MAX_ROWS} of {len(rows):,} are shown; {rest}."
    return rows[-MAX_ROWS:], note if len(rows) > MAX_ROWS else ""


def _numbers(row: dict[str, Any], *keys: str) -> list[str]:
    return [f"{row[key]:,}" for key in keys]


def _words(key: str) -> str:
    return key.replace("sub_", "sub-").replace("_", " ").capitalize()
