from observers.cli.columns import print_table
from observers.cli.options import JsonOption
from observers.cli.output import say, say_json
from observers.events import Event
from observers.events.taxonomy import TABLE, snake_case

_COMMON = Event.__struct_fields__


def command(as_json: JsonOption = False) -> None:
    """List the events that a skill can declare, with their aliases and fields."""
    if as_json:
        described = [
            {
                "name": row.event.__name__,
                "family": row.family,
                "description": row.event.__doc__,
                "handler": f"on_{snake_case(row.event)}",
                "aliases": row.aliases,
                "fields": row.event.__struct_fields__,
            }
            for row in TABLE
        ]
        say_json(described, indent=2)
        return
    rows = []
    for row in TABLE:
        fields = ", ".join(name for name in row.event.__struct_fields__ if name not in _COMMON)
        aliases = f" (alias {', '.join(row.aliases)})" if row.aliases else ""
        rows.append((row.family, row.event.__name__, fields + aliases))
    print_table(("FAMILY", "EVENT", "FIELDS"), rows)
    say(f"\nEvery event also has: {', '.join(_COMMON)}")
