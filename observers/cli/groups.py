"""`observers report --by`. It loads no more than it needs, since it is run many times a day."""

from observers.cli import columns
from observers.cli.output import say_json, tell
from observers.config import load_config
from observers.history.spending import groups
from observers.journal.lasting import By
from observers.journal.reader import Query
from observers.paths import Project
from observers.report import formats

_FIGURES = ("model_calls", "input_tokens", "output_tokens")


def show_groups(here: Project, query: Query, by: By, as_json: bool) -> None:
    config, warnings = load_config(here)
    found, total = groups(here.folders.journal_file, config, query, by)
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
        tell(warning)
    if not found:
        tell("No model call matches. `observers import` reads those of your agents' past sessions.")
