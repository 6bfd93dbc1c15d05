"""A skill or plugin as it was read from disk."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec

from observers.events import Event

Scope = Literal["system", "user", "project"]
SCOPES: tuple[Scope, ...] = ("system", "user", "project")
Kind = Literal["skill", "plugin"]
ENTRY_POINT = "observer.py"


def as_name(text: str) -> str:
    """Return text fit to name a skill, which goes into SQLite and onto one line of a terminal."""
    return " ".join(text.encode(errors="replace").decode().split())[:200]


class Problem(msgspec.Struct, frozen=True):
    """Something to tell the author. An `error` or a `note` keeps the skill from loading."""

    line: int
    message: str
    severity: Literal["error", "warning", "note"] = "warning"
    file: str = ""


class Manifest(msgspec.Struct, frozen=True):
    """What a SKILL.md or PLUGIN.md declares."""

    name: str
    description: str = ""
    hooks: tuple[type[Event], ...] = ()
    problems: tuple[Problem, ...] = ()


class Skill(msgspec.Struct, frozen=True, kw_only=True):
    """A skill or a plugin. Discovery gives it without its code, which `manifests.code` adds.

    The code is read once. Those same bytes are hashed, shown for review, kept, and run.
    """

    name: str
    kind: Kind
    scope: Scope
    description: str
    hooks: tuple[type[Event], ...]
    problems: tuple[Problem, ...]
    #: The canonical folder.
    path: Path
    #: The manifest by the path that led to it, links and all.
    manifest: Path
    #: Whether it has an `observer.py`, and events for it.
    has_code: bool
    #: The size of each `.py` file by its relative path, once they are listed.
    code_sizes: dict[str, int] = {}
    #: The bytes of each, once they are read. Those of a skill that may not run are not.
    sources: dict[str, bytes] = {}
    #: The files and folders in which a change may be a change to this skill.
    watched: tuple[str, ...]
    #: The folder of the plugin that holds this skill.
    plugin: Path | None = None
    bundled: bool = False

    @property
    def key(self) -> tuple[Kind, Path]:
        """What tells it from all others in one search. A folder may be a skill and a plugin."""
        return self.kind, self.path

    @property
    def label(self) -> str:
        return f"{self.scope}:{self.name}"

    @property
    def valid(self) -> bool:
        return all(problem.severity == "warning" for problem in self.problems)

    @property
    def only_mentions(self) -> bool:
        """Whether the manifest speaks of `runtime_hooks` in prose, and means nothing by it."""
        return any(problem.severity == "note" for problem in self.problems)

    @property
    def hook_names(self) -> list[str]:
        return [event.__name__ for event in self.hooks]

    @property
    def digest(self) -> str:
        """A hash of the declared events and the code. Prose does not enter it."""
        # Every approval on every user's disk depends on this exact encoding.
        pinned = [sorted(self.hook_names), sorted(self.sources.items())]
        return hashlib.sha256(msgspec.msgpack.encode(pinned)).hexdigest()

    @property
    def location(self) -> str:
        """Where it lies: the key of its state folder, and the start of `trust.choices.identity`."""
        # Ours move with every installation, and must stay disabled when they do.
        return f"bundled:{self.name}" if self.bundled else str(self.path)
