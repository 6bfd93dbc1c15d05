"""A summary in words and tables, which the terminal and the page both show."""

from collections.abc import Iterator

from observers.report import answers
from observers.report.formats import cost, duration, local_time
from observers.report.table import Summary, Table, View, numbers, said
from observers.util.text import count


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


def tables(summary: Summary, everything: bool = False) -> list[Table]:
    """Return the tables that have something to say, the answers to daily questions first.

    With `everything`, no list is cut short or folded into a line.
    """
    view = View(summary, everything)
    parts = [*answers.PARTS, _activity, _tools, _usage, _permissions, _chains]
    parts += [_checkpoints, _patterns]
    return [table for part in parts for table in part(view) if table.rows or table.note]


def _activity(view: View) -> Iterator[Table]:
    totals = view.summary["totals"]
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


def _tools(view: View) -> Iterator[Table]:
    tools = view.summary["tools"]
    rows = [
        (
            tool["name"],
            *numbers(tool, "calls", "errors", "denied"),
            duration(tool["total_ms"] if tool["timed"] else None),
            *(duration(tool["median_ms"]), duration(tool["p95_ms"])),
        )
        for tool in tools
    ]
    untimed = sum(tool["calls"] - tool["denied"] - tool["timed"] for tool in tools)
    unfinished = sum(tool["unfinished"] for tool in tools)
    notes = [f"The host gave no time for {count(untimed, 'call')}."] if untimed else []
    notes += [f"Not counted: {count(unfinished, 'call')} with no end yet."] if unfinished else []
    if view.summary["totals"]["untimed_waits"] and rows:
        notes.append("A call that needed permission may include the wait for it.")
    head = ("Tool", "Calls", "Errors", "Denied", "Total", "Median", "95th")
    yield Table("Time by tool", head, rows, " ".join(notes))
    rows = [
        (call["name"], duration(call["duration_ms"]), call["status"], said(call["target"]))
        for call in view.summary["slowest"]
    ]
    columns = ("Tool", "Time", "Status", "Target")
    yield Table("Slowest calls", columns, rows, words=("Target",), about=view.summary["slowest"])


def _usage(view: View) -> Iterator[Table]:
    models, totals = view.summary["usage"], view.summary["totals"]
    total = {**totals, "model": "Total", "calls": totals["model_calls"]}
    shown = [*models, total] if len(models) > 1 else models
    tokens = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    rows = [(row["model"], *numbers(row, "calls", *tokens), cost(row)) for row in shown]
    unpriced = any(m["cost_usd"] is None and m["calls"] and m["input_tokens"] for m in models)
    note = ""
    if unpriced:
        note = "To price an unknown model, add it under [prices] in config.toml."
    elif totals["cost_usd"] is None and totals["known_cost_usd"] is not None:
        note = "The agent did not report every request, so the total is a lower bound."
    head = ("Model", "Calls", "Input", "Cache read", "Cache write", "Output", "Cost")
    yield Table("Tokens and cost", head, rows, note)


def _permissions(view: View) -> Iterator[Table]:
    permissions = view.summary["permissions"]
    counts = ("requested", "allowed", "denied", "unknown")
    rows = [(tool["name"] or "-", *numbers(tool, *counts)) for tool in permissions["tools"]]
    yield Table("Permissions", ("Tool", *map(_words, counts)), rows)
    latest = view.latest(permissions["decisions"])[0]
    rows = [
        (
            *(view.when(row["timestamp"]), row["tool"] or "-", row["decision"]),
            *(said(row["target"]), said(row["reason"])),
        )
        for row in latest
    ]
    head = ("When", "Tool", "Decision", "Target", "Reason")
    yield Table("Latest decisions", head, rows, words=("Target", "Reason", "Tool"), about=latest)
    trust, note = view.latest([row for row in permissions["trust"] if row["name"]])
    rows = [(row["name"], row["decision"] or "-", row["path"] or "-") for row in trust]
    yield Table("Trust", ("Skill", "Decision", "Folder"), rows, note, words=("Folder",))


def _chains(view: View) -> Iterator[Table]:
    chains, note = view.latest(view.summary["chains"])
    rows = [
        (
            *(chain["tool"] or "(agent)", chain["outcome"], f"{chain['attempts']:,}"),
            duration(chain["time_to_resolve_ms"]),
            *(said(chain["target"]), said(chain["error"])),
        )
        for chain in chains
    ]
    resolved = sum(chain["outcome"] == "resolved" for chain in view.summary["chains"])
    note = f"{resolved:,} of {len(view.summary['chains']):,} resolved. {note}".strip()
    head = ("Tool", "Outcome", "Tries", "Took", "Target", "First error")
    words = ("First error", "Target", "Tool")
    yield Table("Error chains", head, rows, note if rows else "", words, about=chains)


def _checkpoints(view: View) -> Iterator[Table]:
    checkpoints = view.summary["checkpoints"]
    sessions, note = view.latest(checkpoints["sessions"])
    rows = [
        (
            *(view.session(s["session_id"]), duration(s["duration_ms"]), *numbers(s, "commits")),
            "-" if s["commits_per_hour"] is None else f"{s['commits_per_hour']:,.1f}",
            *(f"{s['checkpoints']:,}", s["trend"] or "-"),
            ("... " if s["scores"][8:] else "") + ", ".join(f"{n:.0f}" for n in s["scores"][-8:]),
        )
        for s in sessions
    ]
    if checkpoints["failed"]:
        note = f"Not counted: {checkpoints['failed']:,} refused or failed. {note}".strip()
    head = ("Session", "Length", "Commits", "Per hour", "Checkpoints", "Trend", "Scores")
    yield Table("Checkpoints", head, rows, note, words=("Scores",), about=sessions)


def _patterns(view: View) -> Iterator[Table]:
    patterns = view.summary["checkpoints"]["patterns"]
    rows = [
        (
            *(*numbers(pattern, "checkpoints", "sessions"), f"{pattern['mean_score']:.0f}"),
            *(said(", ".join(pattern[kind])) or "-" for kind in ("tools", "skills", "files")),
        )
        for pattern in patterns[: view.most]
    ]
    more = len(patterns) - len(rows)
    note = f"--all shows {more:,} more." if more else ""
    head = ("Times", "Sessions", "Score", "Tools", "Skills", "Files")
    yield Table("What led to high scores", head, rows, note, words=("Files", "Skills", "Tools"))


def _words(key: str) -> str:
    return key.replace("sub_", "sub-").replace("_", " ").capitalize()
