"""`observers report --by`. It loads no more than it needs, since it is run many times a day."""

from pathlib import Path
from typing import Any

from observers.cli import columns
from observers.cli.output import say_json, say_stderr
from observers.config import load_config
from observers.journal import database
from observers.journal.reader import Query
from observers.journal.spending import By, spending
from observers.paths import Project
from observers.prices import Prices, Spending
from observers.report import formats

_FIGURES = ("model_calls", "input_tokens", "output_tokens")
_IN_TIME = ("day", "week", "month")


def show_groups(here: Project, query: Query, by: By, as_json: bool) -> None:
    config, warnings = load_config(here)
    found, total = _groups(here.folders.journal_file, Prices(config.prices), query, by)
    if as_json:
        say_json({"groups": found}, indent=2)
    elif found:
        name = "Week of" if by == "week" else by
        rows = [
            [row["key"] or "unknown", *(f"{row[each]:,}" for each in _FIGURES), formats.cost(row)]
            for row in (*found, {"key": "Total", **total})
        ]
        head = [name, "Model calls", "Input", "Output", "Cost"]
        print(*columns.lines(head, rows, words=[name]), sep="\n")
    for warning in warnings:
        say_stderr(warning)
    if not found:
        say_stderr(
            "No model call matches. `observers import` reads those of your agents' past sessions."
        )


def _groups(
    journal: Path, prices: Prices, query: Query, by: By
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return a row for each key, by time or else by descending cost, and their total."""
    with database.opened(journal, whole=True) as connection:
        found = spending(connection, query, prices, by) if connection else {}
    total = Spending()
    for spent in found.values():
        total.merge(spent)
    keys = sorted(found, key=lambda key: key or "")
    if by not in _IN_TIME:
        keys.sort(key=lambda key: -found[key].known_cost_usd)
    return [{"key": key, **_row(found[key])} for key in keys], _row(total)


def _row(spent: Spending) -> dict[str, Any]:
    return {
        "model_calls": spent.calls,
        "input_tokens": spent.input_tokens,
        "output_tokens": spent.output_tokens,
        "cost_usd": spent.cost,
        "known_cost_usd": spent.known_cost,
    }
