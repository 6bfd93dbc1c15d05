"""A summary as sentences and tables, which the terminal and the page both show."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from observers.report.formats import (
    NumberCell,
    TimeCell,
    cost,
    cost_cell,
    count_cell,
    duration,
    duration_cell,
    local_time,
    project_label,
    text_cell,
)
from observers.util.text import count

Summary = dict[str, Any]
Row = dict[str, Any]
#: How many rows of a list that grows with the journal are shown, unless all are asked for.
MAX_ROWS = 15
_SHORT_ID, _WHOLE_ID = 8, 16
_PARTS = {
    "model_ms": "Model",
    "tool_ms": "Tools",
    "waiting_ms": "Waiting",
    "tool_or_waiting_ms": "Unclear",
    "rest_ms": "Rest",
}
_SLOWEST_SHOWN, _NAMES_CHARS = 5, 30
_NO_NUMBER = NumberCell("-")


class Table(NamedTuple):
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    #: The text columns that may be truncated, in the order in which that happens.
    words: Sequence[str] = ()
    #: How many of the last columns go under each row, in a terminal.
    below: int = 0
    #: If each row is about one session or moment: the summary's rows, for the page's links.
    about: Sequence[Row] = ()
    #: The columns of file paths, which are truncated at the start.
    paths: Sequence[str] = ()


class View:
    """A summary, and how much of it to show."""

    def __init__(self, summary: Summary, everything: bool) -> None:
        self.summary, self.everything = summary, everything
        self.max_rows = None if everything else MAX_ROWS
        ends = (summary["totals"]["first"], summary["totals"]["last"])
        self._one_day = len({local_time(end)[:10] for end in ends if end}) == 1
        self._starts = Counter(s["session_id"][:_SHORT_ID] for s in summary["sessions"])

    def latest(self, rows: list[Row]) -> tuple[list[Row], str]:
        """Return the rows to show, and a note on the rest."""
        if self.everything or len(rows) <= MAX_ROWS:
            return rows, ""
        return rows[-MAX_ROWS:], f"The latest {MAX_ROWS} of {len(rows):,}; --all shows more."

    def when(self, timestamp: str) -> TimeCell:
        text = local_time(timestamp, "%H:%M" if self._one_day else "%m-%d %H:%M")
        return TimeCell(text, datetime.fromisoformat(timestamp).timestamp())

    def session(self, name: str | None) -> str:
        """Return a prefix of a session's id that is unique in the summary."""
        if self.everything or not name or len(name) <= _WHOLE_ID:
            return name or "-"
        return name[:_SHORT_ID] if self._starts[name[:_SHORT_ID]] == 1 else name


def subject(summary: Summary) -> str:
    """Say what a report is about."""
    chosen = summary["filter"]
    parts = [f"{name} {chosen[name]}" for name in ("session", "project") if chosen[name]]
    parts += [f"{name} {local_time(chosen[name])}" for name in ("since", "until") if chosen[name]]
    words = ", ".join(parts) or "the whole journal"
    return words[0].upper() + words[1:]


def headline(summary: Summary) -> str:
    """Say in a line who worked where, how much, and at what cost."""
    totals, facts = summary["totals"], []
    if len(summary["sessions"]) == 1:
        [only] = summary["sessions"]
        facts += [only["host"], only["project"] and project_label(only["project"], only["branch"])]
    facts.append(totals["turns"] and count(totals["turns"], "turn"))
    facts.append(summary["files"] and f"{count(len(summary['files']), 'file')} changed")
    facts.append(totals["tool_errors"] and count(totals["tool_errors"], "tool error"))
    facts.append((totals["model_calls"] or totals["input_tokens"]) and f"cost {cost(totals)}")
    return ", ".join(filter(None, facts))


def period(summary: Summary) -> str:
    totals = summary["totals"]
    if not totals["events"]:
        return "No events"
    first, last = local_time(totals["first"]), local_time(totals["last"])
    sessions = f" in {count(totals['sessions'], 'session')}" if totals["sessions"] > 1 else ""
    until = "" if first == last else f" to {last.removeprefix(first[:11])}"
    return f"{count(totals['events'], 'event')}{sessions}, {first}{until}"


def tables(summary: Summary, everything: bool = False) -> list[Table]:
    """Return the tables that are not empty, the most often needed first.

    With `everything`, no list is cut short or folded into a line.
    """
    view = View(summary, everything)
    parts = [_asked, _files, _time, _skills, _notifications, _observers]
    parts += [_activity, _tools, _usage, _permissions, _chains, _checkpoints, _patterns]
    return [table for part in parts for table in part(view) if table.rows or table.note]


def sessions(view: View) -> Table:
    shown, note = view.latest(view.summary["sessions"])
    head = ("Session", "Agent", "Started", "Length", "Turns", "Errors", "Cost", "Project", "Prompt")
    rows = [
        (
            *(view.session(s["session_id"]), s["host"] or "-", view.when(s["first"])),
            *(duration_cell(s["duration_ms"]), count_cell(s["turns"])),
            count_cell(s["tool_errors"] + s["agent_errors"]),
            cost_cell(s) if s["model_calls"] or s["input_tokens"] else _NO_NUMBER,
            *(project_label(s["project"], s["branch"]), text_cell(s["prompt"])),
        )
        for s in shown
    ]
    below = 2 if any(s["prompt"] for s in shown) else 1
    return Table("Sessions", head, rows, note, ("Project",), below, shown)


def _asked(view: View) -> Iterator[Table]:
    if len(view.summary["sessions"]) > 1:
        yield sessions(view)
        return
    turns, note = view.latest(view.summary["turns"])
    rows = [
        (view.when(turn["timestamp"]), _took(turn), _cost(turn), text_cell(turn["prompt"]) or "-")
        for turn in turns
    ]
    head = ("When", "Took", "Cost", "Prompt")
    yield Table("What was asked", head, rows, note, ("Prompt",), about=turns)


def _files(view: View) -> Iterator[Table]:
    files = view.summary["files"]
    roots = {session["project"] for session in view.summary["sessions"]}
    root = os.path.join(roots.pop() or "", "") if len(roots) == 1 else ""
    rows = [
        (count_cell(file["edits"]), file["path"].removeprefix(root))
        for file in files[: view.max_rows]
    ]
    more = len(files) - len(rows)
    note = f"--all shows {more:,} more." if more else ""
    yield Table("Files changed", ("Edits", "File"), rows, note, ("File",), paths=("File",))


def _time(view: View) -> Iterator[Table]:
    totals, slowest = view.summary["totals"], view.summary["slowest_turns"]
    if not slowest:
        return
    shown = slowest if view.everything else slowest[:_SLOWEST_SHOWN]
    turns = [(t["duration_ms"], t["time"], text_cell(t["prompt"]) or "-") for t in shown]
    if len(slowest) > 1:
        turns.append((totals["turn_ms"], totals["time"], "All turns"))
    unclear = totals["time"]["tool_or_waiting_ms"]
    parts = [part for part in _PARTS if unclear or part != "tool_or_waiting_ms"]
    rows = [
        (duration_cell(took), *(duration_cell(time[part] or None) for part in parts), prompt)
        for took, time, prompt in turns
    ]
    notes = []
    if unclear:
        notes.append("Unclear is waiting or a tool: the agent did not say when you answered.")
    if not totals["time"]["model_ms"]:
        notes.append("No model call was timed, so the model's time is in the rest.")
    head = ("Took", *map(_PARTS.__getitem__, parts), "Slowest turns")
    yield Table("Where the time went", head, rows, " ".join(notes), head[-1:], about=shown)


def _skills(view: View) -> Iterator[Table]:
    used, unused = view.summary["skills"]["used"], view.summary["skills"]["never_used"]
    rows: list[Sequence[str]] = [
        (
            *(s["name"], count_cell(s["uses"]), local_time(s["last_used"], "%Y-%m-%d")),
            *(count_cell(s["turns"]), _cost(s)),
            _turn_time(s),
            count_cell(s["tool_errors"]),
        )
        for s in used
    ]
    if view.everything:
        zero, blanks = count_cell(0), [_NO_NUMBER] * 3
        rows += [(s["name"], zero, f"never ({s['scope']})", zero, *blanks) for s in unused]
    note = "" if view.everything else _name_list("Never used", [s["name"] for s in unused])
    head = ("Skill", "Uses", "Last used", "Turns", "Cost", "Time", "Tool errors")
    yield Table("Skills, and the turns that used them", head, rows, note)


def _notifications(view: View) -> Iterator[Table]:
    shown = view.latest(view.summary["notifications"])[0]
    rows = [(view.when(row["timestamp"]), row["skill"], text_cell(row["text"])) for row in shown]
    total = view.summary["totals"]["notifications"]
    note = f"The latest {len(rows)} of {total:,}: `observers log --event notification` has all."
    head = ("When", "Skill", "Text")
    note = note if total > len(rows) else ""
    yield Table("Notifications", head, rows, note, ("Text", "Skill"), about=shown)


def _observers(view: View) -> Iterator[Table]:
    figures = ("events", "records", "failures", "dropped")
    rows, idle = [], []
    for row in sorted(view.summary["observers"], key=lambda o: -o["failures"] - o["dropped"]):
        if view.everything or any(row[figure] for figure in figures):
            label, failure = f"{row['scope']}:{row['name']}", text_cell(row["last_failure"])
            rows.append((label, row["state"] or "-", *_counts(row, *figures), failure))
        else:
            idle.append(row["name"])
    head = ("Observer", "State", "Events", "Records", "Failures", "Dropped", "Last failure")
    yield Table("Observers", head, rows, _name_list("Idle", idle), below=1)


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
        (_label(name), count_cell(totals[name]), duration_cell(totals.get(time) or None))
        for name, time in counted.items()
        if totals[name]
    ]
    yield Table("Activity", ("What", "Count", "Time"), rows)


def _tools(view: View) -> Iterator[Table]:
    tools = view.summary["tools"]
    rows = [
        (
            tool["name"],
            *_counts(tool, "calls", "errors", "denied"),
            duration_cell(tool["total_ms"] if tool["timed"] else None),
            *(duration_cell(tool["median_ms"]), duration_cell(tool["p95_ms"])),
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
        (
            call["name"],
            duration_cell(call["duration_ms"]),
            call["status"],
            text_cell(call["target"]),
        )
        for call in view.summary["slowest"]
    ]
    columns = ("Tool", "Time", "Status", "Target")
    yield Table("Slowest calls", columns, rows, words=("Target",), about=view.summary["slowest"])


def _usage(view: View) -> Iterator[Table]:
    models, totals = view.summary["usage"], view.summary["totals"]
    total = {**totals, "model": "Total", "calls": totals["model_calls"]}
    shown = [*models, total] if len(models) > 1 else models
    tokens = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    rows = [(row["model"], *_counts(row, "calls", *tokens), cost_cell(row)) for row in shown]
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
    rows = [(tool["name"] or "-", *_counts(tool, *counts)) for tool in permissions["tools"]]
    yield Table("Permissions", ("Tool", *map(_label, counts)), rows)
    latest = view.latest(permissions["decisions"])[0]
    rows = [
        (
            *(view.when(row["timestamp"]), row["tool"] or "-", row["decision"]),
            *(text_cell(row["target"]), text_cell(row["reason"])),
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
            *(chain["tool"] or "(agent)", chain["outcome"], count_cell(chain["attempts"])),
            duration_cell(chain["time_to_resolve_ms"]),
            *(text_cell(chain["target"]), text_cell(chain["error"])),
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
            *(
                view.session(s["session_id"]),
                duration_cell(s["duration_ms"]),
                *_counts(s, "commits"),
            ),
            _decimal(s["commits_per_hour"], ",.1f"),
            *(count_cell(s["checkpoints"]), s["trend"] or "-"),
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
            *(*_counts(pattern, "checkpoints", "sessions"), _decimal(pattern["mean_score"], ".0f")),
            *(text_cell(", ".join(pattern[kind])) or "-" for kind in ("tools", "skills", "files")),
        )
        for pattern in patterns[: view.max_rows]
    ]
    more = len(patterns) - len(rows)
    note = f"--all shows {more:,} more." if more else ""
    head = ("Times", "Sessions", "Score", "Tools", "Skills", "Files")
    yield Table("What led to high scores", head, rows, note, words=("Files", "Skills", "Tools"))


def _label(key: str) -> str:
    return key.replace("sub_", "sub-").replace("_", " ").capitalize()


def _counts(row: Row, *keys: str) -> list[NumberCell]:
    return [count_cell(row[key]) for key in keys]


def _name_list(what: str, names: list[str]) -> str:
    """Return a line that lists as many names as fit, and counts the rest."""
    shown: list[str] = []
    for name in names:
        if len(", ".join([*shown, name])) <= _NAMES_CHARS:
            shown.append(name)
    listed = ", ".join(shown)
    if more := len(names) - len(shown):
        listed = f"{listed} and {more:,} more" if shown else f"{more:,}"
    return f"{what}: {listed}. --all lists them." if names else ""


def _took(turn: Row) -> NumberCell:
    finished = turn["status"] == "ok"
    return duration_cell(turn["duration_ms"]) if finished else NumberCell(turn["status"])


def _turn_time(skill: Row) -> NumberCell:
    ms = skill["turn_ms"]
    return NumberCell(duration(ms) + (" + unknown" if ms and skill["untimed_turns"] else ""), ms)


def _cost(row: Row) -> NumberCell:
    return _NO_NUMBER if row["known_cost_usd"] is None else cost_cell(row)


def _decimal(number: float | None, form: str) -> NumberCell:
    return _NO_NUMBER if number is None else NumberCell(format(number, form), number)
