"""Deriving `AfterFileEdit` from an edit tool's call, unless the host emits its own."""

import os
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from observers.events import AfterFileEdit, Event, build
from observers.runtime.file_diff import DiffBudget

_REMEMBERED = 256
_IDS = ("session_id", "turn_id", "call_id", "tool_name")


class Edit:
    """One file that a call to an edit tool names."""

    def __init__(self, start: Any, path: str, text: str | None) -> None:
        self.start, self.path, self.text = start, path, text
        self.running = True
        #: Whether the file was seen to change, which proves that the tool means this `path`.
        self.changed = False
        #: Whether a later call, such as a shell's, may have edited the file again.
        self.superseded = False
        self._reported = threading.Lock()

    def claim(self) -> bool:
        """Return true to the first who asks, we or the host, from any thread."""
        return self._reported.acquire(blocking=False)

    def matches(self, event: AfterFileEdit) -> bool:
        """Say whether an event of the host's is about this edit."""
        pairs = ((getattr(event, name), getattr(self.start, name)) for name in _IDS)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            return False
        if self.superseded and event.call_id is None:
            return False
        path = os.path.normpath(str(event.path))
        if self.changed and event.call_id is None:
            return self.path == path or self.path.endswith(os.sep + path)
        return os.path.basename(path) == os.path.basename(self.path)


class FileEdits:
    """One runtime's recent edits. Threads share it, so it uses only atomic operations."""

    def __init__(self) -> None:
        self._recent: deque[Edit] = deque(maxlen=_REMEMBERED)

    def watch(self, start: Any) -> list[Edit]:
        """Read the files that a tool call is about to edit."""
        if start.tool_kind == "edit" and start.paths:
            budget = DiffBudget()
            call = build.following(start, type(start), arguments={})
            edits = [Edit(call, path, budget.read(path)) for path in dict.fromkeys(start.paths)]
            self._recent.extend(edits)
            return edits
        if start.tool_kind not in ("read", "search", "web"):
            for edit in list(self._recent):
                if not edit.running and edit.start.session_id == start.session_id:
                    edit.superseded = True
        return []

    def finish(self, edits: Sequence[Edit], succeeded: bool) -> list[Event]:
        """Return an event for each file of a call that the host has not reported itself."""
        budget, derived = DiffBudget(), []
        for edit in edits:
            old, edit.text, edit.running = edit.text, None, False
            if not succeeded:
                self._forget(edit)
                continue
            new = budget.read(edit.path)
            edit.changed = old != new
            # Of calls that edit one file at once, only the first to end reports a given change.
            for other in list(self._recent):
                if other.running and other.path == edit.path:
                    other.text = new
            if edit.claim():
                fields = {"path": edit.path, "diff": budget.diff(edit.path, old, new)}
                derived.append(build.following(edit.start, AfterFileEdit, inferred=True, **fields))
        return derived

    def is_duplicate(self, event: AfterFileEdit) -> bool:
        """Take note of the host's own event, and say whether we have derived it already."""
        for edit in reversed(list(self._recent)):
            if edit.matches(event):
                self._forget(edit)
                return not edit.claim()
        return False

    def _forget(self, edit: Edit) -> None:
        with suppress(ValueError):
            self._recent.remove(edit)
