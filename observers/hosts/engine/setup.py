"""How a coding agent is connected: where our hooks go, and what can keep it from running them."""

import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from observers.hosts.engine.payload import Payload
from observers.util import jsonc, limits, log

#: Where `/etc` and `/Library` are looked for. Tests point it at a folder of their own.
SYSTEM_ROOT = Path("/")
_refusals = log.Once()


class InstalledHook(NamedTuple):
    """A command that an agent is to run at one of its events, with the payload on stdin."""

    event: str
    command: str
    seconds: int
    matcher: str | None
    #: Whether what it prints may deny a tool call.
    gate: bool = False
    #: How code inside the agent can spool a payload without it: see `scripts.spooling`.
    spool: Mapping[str, object] = {}


class UnusableSettings(Exception):
    """The agent could not use this file either."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class Way(Protocol):
    """A way of being installed: how one file's text holds hooks. An absent file's is empty."""

    def commands(self, text: str, events: Collection[str]) -> list[str]:
        """Return every command in the file, or raise `UnusableSettings` if `events` cannot be hooked."""

    def hooked(self, text: str, ours: Collection[str]) -> Collection[str]:
        """Return the events for which the file runs one of the commands `ours`."""

    def keys(self, text: str) -> list[str]:
        """Return what `write` must `keep` so that taking our hooks out gives back this text."""

    def write(
        self,
        text: str,
        ours: Collection[str],
        hooks: Sequence[InstalledHook],
        keep: Collection[str] = (),
    ) -> str:
        """Return the text with `hooks`, which may be none, in place of the commands `ours`."""


class OwnFile(NamedTuple):
    """A file that is wholly ours, be it JSON or JavaScript.

    `render` gives its text, in which each event and command must stand as a JSON string.
    """

    render: Callable[[Sequence[InstalledHook]], str]

    def commands(self, text: str, events: Collection[str]) -> list[str]:
        return _strings(text)

    def hooked(self, text: str, ours: Collection[str]) -> Collection[str]:
        return _strings(text)

    def keys(self, text: str) -> list[str]:
        return []

    def write(
        self,
        text: str,
        ours: Collection[str],
        hooks: Sequence[InstalledHook],
        keep: Collection[str] = (),
    ) -> str:
        if text.strip() and not ours:
            raise UnusableSettings("we did not write this file, and ours needs its name")
        return self.render(hooks) if hooks else ""


class Situation(NamedTuple):
    """An agent that has our hooks, started in a project."""

    #: The file that has them, its text, and our commands in it.
    path: Path
    text: str
    ours: Collection[str]
    root: Path
    home: Path


class Obstacle(NamedTuple):
    """What keeps an agent from running our hooks. We read its settings, and never change them."""

    message: str
    fix: str
    #: Whether they still run in some of the agent's modes.
    partial: bool = False


class LaterHook(NamedTuple):
    """A hook event that the oldest supported version of an agent lacks."""

    #: The first version that has it, and what it reports, in words for the user.
    since: str
    reports: str


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """All that `install`, `uninstall` and `doctor` know of one agent."""

    #: The folder below the home folder, and the variable that moves it, if there is one.
    folder: str
    variable: str = ""
    #: What lies between the variable's value and the file.
    below_variable: str = ""
    file: str
    way: Way
    #: Whether each command must carry its event's name, because the payloads do not.
    names_event: bool = False
    #: Its command, which prints its version for `--version`, and the npm package that has it.
    program: str
    package: str = ""
    #: The oldest version that we install for, and what an older one does.
    minimum: str
    too_old: str
    later_hooks: Mapping[str, LaterHook] = {}
    #: What it does about a hook name that it does not know. If it just ignores one, this is empty
    #: and we install all of `later_hooks`, so that an upgrade needs no new `install`.
    on_unknown_hook: str = ""
    obstacle: Callable[[Situation], Obstacle | None] = lambda situation: None
    #: What the user must still do after `install`, and after `uninstall`.
    next_step: str
    after_removal: str = ""


def system_folder(usual: str, *, macos: str = "") -> Path:
    """Return the folder of an agent's settings for the whole machine, given from the root."""
    return SYSTEM_ROOT / (macos if macos and sys.platform == "darwin" else usual)


def read_settings(path: Path) -> Payload:
    """Return what an agent's TOML or JSON file says, which is nothing if it cannot be read.

    The agent may well read a file that is past a limit of ours, so that is logged.
    """
    # Claude Code keeps its history in this file of the user's, which no project supplies.
    limit = 256 << 20 if path.name == ".claude.json" else limits.MAX_SETTINGS_BYTES
    try:
        text = limits.read_text(path, limit)
        return Payload(limits.parse_toml(text) if path.suffix == ".toml" else jsonc.loads(text))
    except limits.PastLimit as error:
        _refusals.warn(f"{path} was not read: {error}.")
        return Payload(None)
    except (OSError, ValueError, RecursionError):
        return Payload(None)


def setting(paths: Iterable[Path], name: str) -> tuple[Any, Path]:
    """Return the value of a dotted name in the first file that has it, and that file."""
    *tables, key = name.split(".")
    for path in paths:
        table = read_settings(path)
        for step in tables:
            table = table[step]
        if table.get(key) is not None:
            return table.get(key), path
    return None, Path(os.devnull)


def switched_off(
    name: str, off: bool, own: Sequence[Path], managed: Sequence[Path]
) -> Obstacle | None:
    """Return an obstacle if the setting is `off`. Files earlier in a list win, `managed` first."""
    value, path = setting([*managed, *own], name)
    if value is not off:
        return None
    state = "set" if off else "false"
    return blocked_by(f"`{name}` is {state} in {path}", managed=path in managed)


def switched_off_by(*variables: str) -> Obstacle | None:
    """Return an obstacle if one of these variables is true."""
    for name in variables:
        if os.environ.get(name, "").lower() in ("1", "true", "yes", "on"):
            return blocked_by(f"`{name}` is set in the environment", managed=False)
    return None


def blocked_by(cause: str, *, managed: bool) -> Obstacle:
    fix = "Ask whoever manages that file to allow users' hooks." if managed else "Remove it there."
    return Obstacle(f"{cause}, so our hooks do not run", fix)


def _strings(text: str) -> list[str]:
    found = []
    for literal in re.findall(r'"(?:[^"\\\n]|\\.)*"', text):
        with suppress(ValueError):
            found.append(json.loads(literal))
    return found
