"""The user's shell hooks: those that are skipped, never called, or unable to deny."""

from collections.abc import Iterator

from observers.cli.checks.finding import Facts, Finding
from observers.events import BeforeToolExecution
from observers.hooks.shell import Skipped, verify_shell_hooks


def check(facts: Facts) -> Iterator[Finding]:
    guards = False
    for entry in verify_shell_hooks(facts.project):
        if isinstance(entry, Skipped):
            yield Finding("problem", "shell hooks", str(entry))
        else:
            for note in entry.notes:
                yield Finding("note", "shell hooks", f"{entry.path}: hook {entry.name}: {note}")
            guards |= entry.kind is BeforeToolExecution
            if facts.installed and not facts.is_sent(entry.kind.__name__):
                message = f"{entry.name} waits for {entry.event}, which no installed host sends"
                fix = f"Choose another event in {entry.path}, or send it with `observers check`."
                yield Finding("note", "shell hooks", message, fix)
    for host in facts.installed:
        if guards and not host.gate:
            message = "your `before_tool_use` hooks run, but cannot deny its tool calls"
            yield Finding("note", host.name, message, f"observers install {host.name} --gate")
