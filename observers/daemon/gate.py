"""The gate: the user's `before_tool_use` hooks, run on the agent's path, where they can deny."""

import json
import os
from collections.abc import Mapping
from typing import Self

import msgspec
from msgspec.structs import replace

from observers import events
from observers.daemon.environment import for_shell_hooks
from observers.hosts import Host, Translator, sender
from observers.hosts.engine.payload import parse
from observers.paths import Folders, Project


class GateResult(msgspec.Struct, frozen=True):
    """The gate's verdict. It goes to the daemon, which then does not run the same hooks again."""

    denial: str | None = None
    #: The name and the error of each hook that failed.
    failures: list[tuple[str, str]] = []

    def encode(self) -> str:
        return json.dumps(msgspec.to_builtins(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)


def check(
    host: Host, data: bytes, name: str, folders: Folders, given: Mapping[str, str]
) -> GateResult | None:
    """Run the hooks in file order until one denies. `None` if the payload starts no tool call.

    `name` is the hook's event, where the payload does not say.
    """
    from observers.hooks.shell import ShellHook, read_shell_hooks, run_shell_hook

    try:
        payload = parse(data)
        translator = Translator(sender(host, payload))
        said, _ = translator.read(payload, name or None)
        event = translator.announced(said, key=f"gate-{os.urandom(8).hex()}")
        if event is None:
            return None
        project = Project.find(said.cwd or ".", folders)
    except (ValueError, OSError):
        return None
    event = replace(event, project=str(project.root))
    env = for_shell_hooks(project, given)
    failures: list[tuple[str, str]] = []
    for hook in read_shell_hooks(project):
        if not isinstance(hook, ShellHook):
            if _may_be_a_guard(hook.event):
                failures.append((hook.name or hook.path.name, str(hook)))
        elif hook.kind is events.BeforeToolExecution:
            result = run_shell_hook(hook, event, project, env=env)
            if result.modifications.get("should_cancel"):
                return GateResult(str(result.error), failures)
            if not result.success:
                failures.append((hook.name, str(result.error)))
    return GateResult(None, failures)


def refusal(host: Host, data: bytes, reason: str) -> str:
    """Return what `host`'s hook prints to deny the call, in the format of the agent that ran it."""
    return json.dumps(sender(host, parse(data)).denial(reason))


def _may_be_a_guard(event: str | None) -> bool:
    """Say whether an entry that cannot run may have been meant to check tool calls."""
    try:
        return event is None or events.resolve(event) is events.BeforeToolExecution
    except ValueError:
        return True
