"""The `needs` table of `observer.py`: the grants that a skill asks for."""

import re

import msgspec

from observers.util.endpoints import Endpoint

_EXAMPLES = (
    'read_project = true, read = ["~/x"], write = ["~/notes"], connect = ["api.example.com"], '
    'network = true, exec = true, env = ["NAME"]'
)


class Needs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Asking gives a skill nothing."""

    network: bool = False
    exec: bool = False
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    read_project: bool = False
    read: tuple[str, ...] = ()
    connect: tuple[str, ...] = ()


def is_variable_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) is not None


def check_need(key: str, value: object) -> str | None:
    """Return what is wrong with one entry of the table, or `None`."""
    if key == "unconfined":
        return "`unconfined` is never a need: only the user gives it. Remove it."
    try:
        needs = msgspec.convert({key: value}, Needs)
    except msgspec.ValidationError:
        return f"`needs.{key}` is not understood. Write any of: {_EXAMPLES}."
    for name in needs.env:
        if not is_variable_name(name):
            return f"{name!r} in `needs.env` is not a variable's name. Give the name alone."
    for path in (*needs.read, *needs.write):
        if not path.startswith(("/", "~/")) or not path.isprintable():
            return f"{path!r} in `needs.{key}` must be a path that starts with `/` or `~/`."
    for text in needs.connect:
        try:
            Endpoint.parse(text)
        except ValueError as error:
            return f"in `needs.connect`, {error}"
    return None
