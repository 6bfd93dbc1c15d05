"""The result of an import: what was found, what was added, and what could not be read."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from observers.journal.imports import Added

#: A callback that gets the bytes read so far, and the total.
Progress = Callable[[int, int], object]

_COUNTED = {
    "turns": "BeforeConversationTurn",
    "tool_calls": "AfterToolExecution",
    "model_calls": "AfterModelCall",
}


class ImportProblem(msgspec.Struct):
    """A file, or a line of one, that could not be read whole."""

    path: str
    reason: str
    line: int | None = None


class ImportResult(msgspec.Struct):
    #: How many files were found, and how many read, for each host or exported file.
    found: dict[str, int] = {}
    read: dict[str, int] = {}
    added: defaultdict[str, Added] = msgspec.field(default_factory=lambda: defaultdict(Added))
    problems: list[ImportProblem] = []
    crowded_out: int = 0
    #: The system skills that are disabled, so that their events are not imported.
    disabled: list[str] = []
    interrupted: bool = False

    def to_dict(self) -> dict[str, Any]:
        sources = [
            {"source": name, "files": number, "read": self.read.get(name, 0)} | self._new(name)
            for name, number in self.found.items()
        ]
        names = ("files", "read", "sessions", "events", *_COUNTED, "purged", "restored")
        return {
            **{name: sum(source[name] for source in sources) for name in names},
            "sources": sources,
            "problems": msgspec.to_builtins(self.problems),
            "crowded_out": self.crowded_out,
            "disabled": self.disabled,
            "interrupted": self.interrupted,
        }

    def _new(self, source: str) -> dict[str, int]:
        added = self.added[source]
        return {
            "sessions": len(added.sessions),
            "events": added.events.total(),
            **{name: added.events[event] for name, event in _COUNTED.items()},
            "purged": added.purged,
            "restored": added.restored,
        }
