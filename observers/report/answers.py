"""The tables that a report leads with: what was asked and changed, what was slow, how skills do."""

import os
from collections.abc import Iterator

from observers.report.formats import cost, duration, local_time
from observers.report.table import Row, Summary, Table, View, numbers, place, said
from observers.util.text import count

_PARTS = {
    "model_ms": "Model",
    "tool_ms": "Tools",
    "waiting_ms": "Waiting",
    "tool_or_waiting_ms": "Unclear",
    "rest_ms": "Rest",
}
_SLOWEST_SHOWN, _NAMES_CHARS = 5, 30


def headline(summary: Summary) -> str:
    """Say in a line who worked where, how much, and at what cost."""
    totals, facts = summary["totals"], []
    if len(summary["sessions"]) == 1:
        [only] = summary["sessions"]
        facts += [only["host"], only["project"] and place(only["project"], only["branch"])]
    facts.append(totals["turns"] and count(totals["turns"], "turn"))
    facts.append(summary["files"] and f"{count(len(summary['files']), 'file')} changed")
    facts.append(totals["tool_errors"] and count(totals["tool_errors"], "tool error"))
    facts.append((totals["model_calls"] or totals["input_tokens"]) and f"cost {cost(totals)}")
    return ", ".join(filter(None, facts))


def sessions(view: View) -> Table:
    shown, note = view.latest(view.summary["sessions"])
    head = ("Session", "Agent", "Started", "Length", "Turns", "Errors", "Cost", "Project", "Prompt")
    rows = [
        (
            *(view.session(s["session_id"]), s["host"] or "-", view.when(s["first"])),
            *(duration(s["duration_ms"]), f"{s['turns']:,}"),
            f"{s['tool_errors'] + s['agent_errors']:,}",
            cost(s) if s["model_calls"] or s["input_tokens"] else "-",
            *(place(s["project"], s["branch"]), said(s["prompt"])),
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
        (view.when(turn["timestamp"]), _took(turn), _cost(turn), said(turn["prompt"]) or "-")
        for turn in turns
    ]
    head = ("When", "Took", "Cost", "Prompt")
    yield Table("What was asked", head, rows, note, ("Prompt",), about=turns)


def _files(view: View) -> Iterator[Table]:
    files = view.summary["files"]
    roots = {session["project"] for session in view.summary["sessions"]}
    root = os.path.join(roots.pop() or "", "") if len(roots) == 1 else ""
    rows = [(f"{file['edits']:,}", file["path"].removeprefix(root)) for file in files[: view.most]]
    more = len(files) - len(rows)
    note = f"--all shows {more:,} more." if more else ""
    yield Table("Files changed", ("Edits", "File"), rows, note, ("File",), paths=("File",))


def _time(view: View) -> Iterator[Table]:
    totals, slowest = view.summary["totals"], view.summary["slowest_turns"]
    if not slowest:
        return
    shown = slowest if view.everything else slowest[:_SLOWEST_SHOWN]
    turns = [(t["duration_ms"], t["time"], said(t["prompt"]) or "-") for t in shown]
    if len(slowest) > 1:
        turns.append((totals["turn_ms"], totals["time"], "All turns"))
    unclear = totals["time"]["tool_or_waiting_ms"]
    parts = [part for part in _PARTS if unclear or part != "tool_or_waiting_ms"]
    rows = [
        (duration(took), *(duration(time[part] or None) for part in parts), prompt)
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
    rows = [
        (
            *(s["name"], f"{s['uses']:,}", local_time(s["last_used"], "%Y-%m-%d")),
            *(f"{s['turns']:,}", _cost(s)),
            duration(s["turn_ms"]) + (" + unknown" if s["turn_ms"] and s["untimed_turns"] else ""),
            f"{s['tool_errors']:,}",
        )
        for s in used
    ]
    if view.everything:
        rows += [(s["name"], "0", f"never ({s['scope']})", "0", "-", "-", "-") for s in unused]
    note = "" if view.everything else _in_a_line("Never used", [s["name"] for s in unused])
    head = ("Skill", "Uses", "Last used", "Turns", "Cost", "Time", "Tool errors")
    yield Table("Skills, and the turns that used them", head, rows, note)


def _notifications(view: View) -> Iterator[Table]:
    shown = view.latest(view.summary["notifications"])[0]
    rows = [(view.when(row["timestamp"]), row["skill"], said(row["text"])) for row in shown]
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
            label, failure = f"{row['scope']}:{row['name']}", said(row["last_failure"])
            rows.append((label, row["state"] or "-", *numbers(row, *figures), failure))
        else:
            idle.append(row["name"])
    head = ("Observer", "State", "Events", "Records", "Failures", "Dropped", "Last failure")
    yield Table("Observers", head, rows, _in_a_line("Idle", idle), below=1)


def _in_a_line(what: str, names: list[str]) -> str:
    """Name as many as fit, and count the rest."""
    shown: list[str] = []
    for name in names:
        if len(", ".join([*shown, name])) <= _NAMES_CHARS:
            shown.append(name)
    listed = ", ".join(shown)
    if more := len(names) - len(shown):
        listed = f"{listed} and {more:,} more" if shown else f"{more:,}"
    return f"{what}: {listed}. --all lists them." if names else ""


def _took(turn: Row) -> str:
    return duration(turn["duration_ms"]) if turn["status"] == "ok" else str(turn["status"])


def _cost(row: Row) -> str:
    return "-" if row["known_cost_usd"] is None else cost(row)


PARTS = (_asked, _files, _time, _skills, _notifications, _observers)
