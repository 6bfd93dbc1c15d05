"""The fields of a Python host's tool call that read the same as a coding agent's."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from observers import events
from observers.errors import describe
from observers.events import Event, Status, build

#: Names that no coding agent of ours has, and that other hosts often use.
_COMMON_TOOLS = {
    **dict.fromkeys(("terminal", "run_command", "local_shell"), "shell"),
    **dict.fromkeys(("edit_file", "create_file"), "edit"),
}
_EXIT_CODES = ("exit_code", "exitCode", "returncode")
_CALL_EVENTS = (
    events.BeforeToolExecution,
    events.AfterToolExecution,
    events.ToolError,
    events.PermissionRequested,
    events.PermissionResolved,
)


def kind_of(tool_name: str) -> str | None:
    name = tool_name.lower()
    return _well_known_tools().get(name, "mcp" if name.startswith("mcp_") else None)


@cache
def _well_known_tools() -> dict[str, str]:
    from observers.hosts import HOSTS

    known = (_COMMON_TOOLS, *(host.tool_kinds for host in reversed(HOSTS.values())))
    return {name.lower(): kind for kinds in known for name, kind in kinds.items()}


def parse_arguments(given: object) -> Mapping[str, Any]:
    """Return arguments, which may be JSON text, as an object. Anything else goes under `input`."""
    if given is None:
        return {}
    if isinstance(given, str | bytes):
        try:
            given = msgspec.json.decode(given.strip() or "{}")
        except (ValueError, RecursionError, msgspec.DecodeError):
            return {"input": given}
    return given if isinstance(given, Mapping) else {"input": given}


def with_targets(event: Event) -> Event:
    """Return a tool or permission event with `arguments` as an object, `command` and `paths`."""
    if not isinstance(event, _CALL_EVENTS):
        return event
    arguments = parse_arguments(event.arguments)
    fields: dict[str, Any] = {} if arguments is event.arguments else {"arguments": arguments}
    if event.command is None and not event.paths:
        kind = getattr(event, "tool_kind", None) or kind_of(str(event.tool_name))
        found = build.targets(kind, arguments, event.project)
        if any(found.values()):
            fields |= found | ({"tool_kind": kind} if hasattr(event, "tool_kind") else {})
    elif event.paths:
        paths = build.absolute_paths(event.paths, event.project)
        fields |= {} if paths == event.paths else {"paths": paths}
    return replace(event, **fields) if fields else event


def outcome(start: Any, status: Status, result: object, failure: object) -> dict[str, Any]:
    """Return the `output` and `exit_code` of a call. `failure` is its exception or its error."""
    error = None
    if status == "error" and failure is not None:
        message = describe(failure) if isinstance(failure, BaseException) else str(failure)
        error = build.printed_by(failure) or message
    exit_code = None
    if start.tool_kind == "shell":
        codes = (code for code in map(exit_code_of, (result, failure)) if code is not None)
        exit_code = next(codes, 0 if status == "ok" else None)
    return {"output": build.output_of(result, error), "exit_code": exit_code}


def exit_code_of(process: object) -> int | None:
    """Return the exit code in a dict, a finished process or an exception."""
    given = (build.member(process, name) for name in _EXIT_CODES)
    return next((code for code in given if type(code) is int), None)
