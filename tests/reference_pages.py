"""Writes the lists of commands, events and fields in docs/ from the code and the recordings.

Usage: python -m tests.reference_pages
"""

import re
import textwrap
from typing import Literal, get_args, get_origin

import typer

from observers import events
from observers.cli import COMMANDS, build
from observers.events.codec import required_fields
from observers.events.taxonomy import TABLE
from observers.hosts import HOSTS
from tests.hosts.sessions import filled_fields
from tests.support import ROOT

#: What the reference says of a command beyond its `--help`.
NOTES = {
    "install": "See [coding agents](agents.md#install).",
    "import": (
        "See [importing history](history.md) and"
        " [merging exports](export.md#merging-a-teams-exports)."
    ),
    "add": "See [optional skills](ready-made-skills.md#optional-skills).",
    "remove": "See [upgrading and removing](ready-made-skills.md#upgrading-and-removing).",
    "uninstall": "See [leaving](agents.md#leaving).",
    "search": "See [finding a past session](search.md).",
    "show": "See [finding a past session](search.md).",
    "doctor": (
        "See [troubleshooting](troubleshooting.md#doctor) and [notifications](notifications.md)."
    ),
    "stop": "See [the daemon](internals.md#the-daemon).",
    "status": "See [status](reports.md#status).",
    "log": (
        "The kinds of record are `failure`, `dropped`, `output`, `notification`,"
        " `notification_dismissed` and skills' own. See [the log](reports.md#the-log)."
    ),
    "report": "See [reports](reports.md#reports).",
    "state": (
        "Secrets are redacted. `--clear` also works for a skill that is gone."
        " See [the store](skills.md#the-store)."
    ),
    "export": "See [export](export.md).",
    "purge": "In a terminal it asks before erasing everything. See [purging](storage.md#purging).",
    "list": (
        "It also shows each skill's confinement, grants, failures and drops."
        " See [its JSON](#the-output-of-list---json)."
    ),
    "trust": "See [trusting a project](trust.md).",
    "allow": "`--revoke` also works for a skill that is gone. See [grants](security.md#grants).",
    "set": "See [settings](skills.md#settings).",
    "new": (
        "It goes in `.claude/skills` if you have a `.claude` folder and no `.agents/skills`, and"
        " otherwise in `.agents/skills`. See [writing a skill](skills.md)."
    ),
    "verify": "A warning counts as a problem. See [what it checks](testing.md#observers-verify).",
    "events": "See [events](events.md).",
    "try": "The skill runs in its real worker. See [testing a skill](testing.md#observers-try).",
    "replay": (
        "The events count as this project's. A bad line is reported by its number, the rest run,"
        " and the exit code is 1. See [replaying](testing.md#observers-replay)."
    ),
    "emit": "For example: `observers emit tool:before tool_name=Bash arguments.command=ls`.",
    "check": "See [shell hooks](hooks.md#shell-hooks).",
    "hooks new": "See [shell hooks](hooks.md#shell-hooks).",
    "hooks verify": "See [checking the file](hooks.md#checking-the-file).",
}


def table(head, rows):
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in [head, *rows]]
    lines.insert(1, "|" + "---|" * len(head))
    return "\n".join(lines)


def paragraph(text):
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def leaf_commands(name, command):
    """Return the command by its name or, for a group such as `hooks`, each one in it."""
    if hasattr(command, "commands"):
        return {f"{name} {inner}": each for inner, each in command.commands.items()}
    return {name: command}


def parameter_row(parameter):
    """Return how an argument or an option is typed, and what it does."""
    meaning = parameter.help or ""
    if parameter.param_type_name == "argument":
        return [f"`{parameter.metavar or parameter.name.upper()}`", meaning]
    value = "" if parameter.is_flag else f" {parameter.metavar or 'KEY'}"
    spellings = [f"`{option}{value}`" for option in parameter.opts]
    annotation = parameter.type_descriptor.annotation
    if get_origin(annotation) is Literal:
        meaning += f" One of: {', '.join(get_args(annotation))}."
    if parameter.default and not parameter.is_flag:
        meaning += f" Default: `{parameter.default}`."
    return [", ".join(spellings), meaning]


def command_section(name, command):
    visible = [parameter for parameter in command.params if not parameter.hidden]
    rows = [parameter_row(parameter) for parameter in visible]
    arguments = [row[0].strip("`") for row in rows if not row[0].startswith("`-")]
    parts = [f"### `{' '.join([name, *arguments])}`"]
    parts.append(paragraph(f"{command.help} {NOTES.get(name, '')}"))
    explained = [row for row in rows if row[1]]
    if explained:
        parts.append(table(["Option", "Meaning"], explained))
    return "\n\n".join(parts)


def commands():
    root = typer.main.get_command(build())
    parts = []
    for panel, names in COMMANDS.items():
        parts.append(f"## {panel}")
        for name in names:
            leaves = leaf_commands(name, root.commands[name])
            parts += [command_section(*leaf) for leaf in leaves.items()]
    return "\n\n".join(parts)


def own_fields(event):
    """List the fields that not every event has, with the required ones in bold."""
    return ", ".join(
        f"**`{field}`**" if field in required_fields(event) else f"`{field}`"
        for field in event.__struct_fields__
        if field not in events.Event.__struct_fields__
    )


def event_table():
    rows = [
        [row.family, f"`{row.event.__name__}`", row.event.__doc__, own_fields(row.event)]
        for row in TABLE
    ]
    return table(["Family", "Event", "When", "Fields"], rows)


def alias_table():
    rows = [
        [row.event.__name__, row.opensin, row.openclacky, row.session_buddy]
        for row in TABLE
        if row.aliases
    ]
    quoted = [[cell and f"`{cell}`" for cell in row] for row in rows]
    return table(["Event", "OpenSIN", "OpenClacky", "Session Buddy"], quoted)


def field_table():
    """Give each event a row for each group of its fields that the same agents fill."""
    filled, rows = [filled_fields(host) for host in HOSTS], []
    for event in events.ALL:
        groups = {}
        for field in event.__struct_fields__:
            cells = tuple("yes" if field in each[event] else "" for each in filled)
            if any(cells) and field not in events.Event.__struct_fields__:
                groups.setdefault(cells, []).append(f"`{field}`")
        for cells in sorted(groups, key=lambda cells: cells.count("")):
            rows.append([f"`{event.__name__}`", ", ".join(groups[cells]), *cells])
    return table(["Event", "Fields", *(host.title for host in HOSTS.values())], rows)


#: For each page, the name of each generated part and the function that writes it.
PAGES = {
    ROOT / "docs/commands.md": {"commands": commands},
    ROOT / "docs/events.md": {"events": event_table, "aliases": alias_table, "fields": field_table},
}


def refreshed(page):
    """Return the page's text, with what is between each pair of markers written again."""
    text = page.read_text()
    for name, generate in PAGES[page].items():
        before, begin, _, end, after = re.split(rf"(<!-- (?:begin|end) {name}\b.*-->)", text)
        text = f"{before}{begin}\n\n{generate()}\n\n{end}{after}"
    return text


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page))
