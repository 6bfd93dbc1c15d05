import dataclasses

import typer

from observers.cli.live_event import EventArgument, FieldsArgument, build_event, live_runtime
from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json


def command(
    event: EventArgument,
    fields: FieldsArgument = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run your shell hooks on one event, then send it. A denial prints its reason and exits 3."""
    built = build_event(event, fields or [])
    with live_runtime(find_project(project), shell_hooks=True) as runtime:
        decision = runtime.check(built)
        runtime.flush()
    if as_json:
        results = [dataclasses.asdict(result) for result in decision.results]
        say_json({"allowed": decision.allowed, "reason": decision.reason, "results": results}, 2)
    elif not decision.allowed:
        say(decision.reason)
    raise typer.Exit(0 if decision.allowed else 3)
