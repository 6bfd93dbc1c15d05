"""`observers report --by`. It loads no more than it needs, since it is run many times a day."""

from collections import defaultdict
from typing import Any

from observers.cli import columns
from observers.cli.output import say_json, say_stderr
from observers.config import load_config
from observers.daemon import agents
from observers.daemon.layout import Layout
from observers.journal import database, reader
from observers.journal.reader import Query
from observers.journal.spending import By, spending
from observers.paths import Folders, Project
from observers.prices import Prices, Spending
from observers.report import formats
from observers.report.worktrees import repositories

_FIGURES = ("model_calls", "input_tokens", "output_tokens")
_IN_TIME = ("day", "week", "month")


def show_groups(here: Project, query: Query, by: By, as_json: bool) -> None:
    config, warnings = load_config(here)
    found, total = _groups(here.folders, Prices(config.prices), query, by)
    if as_json:
        say_json({"groups": found}, indent=2)
    elif found:
        name = "Week of" if by == "week" else by
        rows = [
            [row["key"] or "unknown", *(f"{row[each]:,}" for each in _FIGURES), formats.cost(row)]
            for row in (*found, {"key": "Total", **total})
        ]
        head = [name, "Model calls", "Input", "Output", "Cost"]
        # Two paths may differ in any part, so none is truncated.
        print(*columns.lines(head, rows, words=[] if by == "project" else [name]), sep="\n")
    for warning in warnings:
        say_stderr(warning)
    if not found:
        say_stderr(
            "No model call matches. `observers import` reads those of your agents' past sessions."
        )


def _groups(
    folders: Folders, prices: Prices, query: Query, by: By
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return a row for each key, by time or else by descending cost, and their total."""
    unsettled = agents.unsettled(Layout(folders).checkpoint)
    with database.opened(folders.journal_file, whole=True) as connection:
        found = spending(connection, query, prices, by, unsettled) if connection else {}
    if by == "project":
        found = _by_repository(found, folders)
    total = Spending()
    for spent in found.values():
        total.merge(spent)
    keys = sorted(found, key=lambda key: key or "")
    if by not in _IN_TIME:
        keys.sort(key=lambda key: -found[key].known_cost_usd)
    return [{"key": key, **_row(found[key])} for key in keys], _row(total)


def _by_repository(
    by_root: dict[str | None, Spending], folders: Folders
) -> dict[str | None, Spending]:
    owners = repositories(reader.projects_with_usage(folders.journal_file), folders.home)
    found: defaultdict[str | None, Spending] = defaultdict(Spending)
    for root, spent in by_root.items():
        found[root and owners.get(root, root)].merge(spent)
    return found


def _row(spent: Spending) -> dict[str, Any]:
    return {
        "model_calls": spent.calls,
        "input_tokens": spent.input_tokens,
        "output_tokens": spent.output_tokens,
        "cost_usd": spent.cost,
        "known_cost_usd": spent.known_cost,
    }
