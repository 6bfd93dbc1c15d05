"""What `emit` and `check` share: building one event from arguments, and a runtime to send it."""

import json
from typing import Annotated, Any

import msgspec
import typer

from observers import events
from observers.cli import silence
from observers.cli.options import parse_event
from observers.errors import ObserversError
from observers.events.codec import field_types
from observers.paths import Project
from observers.runtime.relay import Relay
from observers.util.text import suggestion

EventArgument = Annotated[str, typer.Argument(metavar="EVENT", help="A name or an alias.")]
FieldsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FIELD=VALUE...]",
        help="Text stays text; other fields take JSON. `arguments.command=ls` sets one key.",
    ),
]


def live_runtime(project: Project, *, shell_hooks: bool = False) -> Relay:
    """Open a runtime for one event, and say which skills will not see it."""
    runtime = Relay(project, quiet=True, shell_hooks=shell_hooks)
    silence.warn_about_silent(runtime.survey, ignore=("disabled", "denied"))
    return runtime


def build_event(name: str, fields: list[str]) -> events.Event:
    """Return the event that a name and `field=value` arguments describe."""
    kind = parse_event(name)
    types = field_types(kind)
    data: dict[str, Any] = {}
    for pair in fields:
        path, equals, text = pair.partition("=")
        field, _, key = path.partition(".")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not `field=value`.")
        if field not in types:
            hint = suggestion(field, types) or f" It has: {', '.join(types)}."
            raise ObserversError(f"{kind.__name__} has no field {field!r}.{hint}")
        if key and isinstance(data.setdefault(field, {}), dict):
            data[field][key] = _value(text, Any)
        else:
            data[field] = _value(text, types[field])
    try:
        return events.from_dict({**data, "event": kind.__name__})
    except ValueError as error:
        raise ObserversError(f"{error}. `observers events` lists each event's fields.") from None


def _value(text: str, declared: Any) -> Any:
    if declared is not Any:
        try:
            return msgspec.convert(text, declared)
        except msgspec.ValidationError:
            pass
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
