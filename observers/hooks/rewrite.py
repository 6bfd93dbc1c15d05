"""OpenClacky's `type: rewrite`: a hook for some tools, which gives its verdict as JSON."""

import re
from typing import Any

import msgspec

from observers.events import BeforeToolExecution
from observers.hooks.types import HookResult


class _Verdict(msgspec.Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: Any = None
    updated_input: Any = None


class _Output(msgspec.Struct, rename="camel"):
    hook_specific_output: _Verdict


def matches(matcher: str, event: BeforeToolExecution) -> bool:
    """Say whether a hook is meant for this call. Each agent has its own name for `terminal`."""
    names = [str(event.tool_name)]
    if "command" in (event.to_dict()["arguments"] or ()):
        names.append("terminal")
    return not matcher or any(re.fullmatch(matcher, name, re.IGNORECASE) for name in names)


def verdict(name: str, stdout: str, event: BeforeToolExecution) -> HookResult:
    """Read what a hook printed before it exited with 0. What we cannot obey is never a success."""
    if not stdout:
        return HookResult(True, data={"stdout": stdout})
    try:
        said = msgspec.json.decode(stdout, type=_Output).hook_specific_output
    except (msgspec.DecodeError, RecursionError) as error:
        return HookResult(False, f"its output is not a verdict: {error}")
    if said.permission_decision == "deny":
        return HookResult.deny(str(said.permission_decision_reason or f"Denied by hook {name}"))
    # Not every host can change a call, and the hook did not approve the one that was made.
    if said.updated_input and said.updated_input != event.to_dict()["arguments"]:
        wanted = msgspec.json.encode(said.updated_input).decode()
        return HookResult.deny(f"Denied by hook {name}, which wants these arguments: {wanted}")
    if said.permission_decision not in (None, "allow"):
        return HookResult(False, f"it answered `{said.permission_decision}`, not allow or deny")
    return HookResult(True, data={"stdout": stdout})
