"""Events that follow from another. Agents' translation, adapters and the runtime all use these."""

from functools import cache
from typing import Any

from observers.events import types as t
from observers.events.taxonomy import COMPLETION
from observers.events.types import Event, Status

_OWN = {"event_id", "timestamp"}


def following(start: Event, kind: type[Event], **fields: Any) -> Event:
    """Return a new event of `kind` that carries on from `start`, with the fields they share.

    Those of `fields` that `kind` does not have are left out.
    """
    given = {name: getattr(start, name) for name in _shared(type(start), kind)}
    given.update((name, fields[name]) for name in fields if name in kind.__struct_fields__)
    return kind(**given)


@cache
def _shared(start: type[Event], kind: type[Event]) -> set[str]:
    return set(start.__struct_fields__).intersection(kind.__struct_fields__) - _OWN


def completion(start: Event, status: Status, **fields: Any) -> list[Event]:
    """Return the After event of `start` and then, for a tool call that failed, its `ToolError`.

    Each takes those of `fields` that it has: `result` goes to one, and `traceback` to the other.
    """
    kinds = [COMPLETION[type(start)]]
    if status == "error" and type(start) is t.BeforeToolExecution:
        kinds.append(t.ToolError)
    return [following(start, kind, status=status, **fields) for kind in kinds]


def resolution(start: Event, decision: str, reason: str | None, **fields: Any) -> Event:
    """Return the `PermissionResolved` that says whether `start` may go ahead."""
    return following(start, t.PermissionResolved, decision=decision, reason=reason, **fields)


def denial(start: Event, reason: str | None) -> list[Event]:
    """Return what follows a host hook's refusal: the decision, and any completion of `start`."""
    events = [resolution(start, "denied", reason)]
    if type(start) in COMPLETION:
        events += completion(start, "denied", error=reason, duration_ms=0.0)
    return events
