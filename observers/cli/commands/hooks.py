import os
from typing import Any

import typer

from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json
from observers.hooks.file import write_starter
from observers.hooks.shell import ShellHook, Skipped, verify_shell_hooks
from observers.paths import Folders
from observers.util.text import count, printable

command = typer.Typer(
    no_args_is_help=True, help="Your shell hooks: commands that can deny what an agent does."
)


@command.command()
def new() -> None:
    """Write a starter `hooks.yml` and an example guard. Never overwrites."""
    for path in write_starter(Folders.find()):
        say(f"Wrote {path}")
    say("Try it: observers check before_tool_use tool_name=Bash 'arguments.command=rm -rf /'")


@command.command()
def verify(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Check each hook in `hooks.yml` without running it. Exits 1 if any would be skipped."""
    here = find_project(project)
    path, entries = here.folders.hooks_file, verify_shell_hooks(here)
    skipped = sum(isinstance(entry, Skipped) for entry in entries)
    if as_json:
        say_json({"ok": not skipped, "path": str(path), "hooks": list(map(_row, entries))}, 2)
    elif not entries and not os.path.lexists(path):
        say(f"There is no {path}. `observers hooks new` writes one.")
    else:
        for entry in entries:
            _print(entry)
        say(f"{count(len(entries) - skipped, 'hook')} ready, {skipped} skipped.")
    raise typer.Exit(1 if skipped else 0)


def _print(entry: ShellHook | Skipped) -> None:
    # Escape line breaks too, so that a hook's text cannot pass for another hook's verdict.
    if isinstance(entry, Skipped):
        what = f"{entry.event} {entry.name}: " if entry.name else ""
        say(printable(f"[SKIP] {what}{entry.where}: {entry.reason}"), "red")
        return
    say(printable(f"[OK] {entry.event} {entry.name}: {entry.command}"), "green")
    for note in entry.notes:
        say(printable(f"     {note}"), "yellow")


def _row(entry: ShellHook | Skipped) -> dict[str, Any]:
    row = {"event": entry.event, "name": entry.name, "line": entry.line}
    if isinstance(entry, Skipped):
        return {**row, "ok": False, "reason": entry.reason}
    details = {"command": entry.command, "timeout": entry.timeout, "notes": entry.notes}
    return {**row, "ok": True, "reason": None, **details}
