"""Our own notifications: one for each time that a skill stops, in whichever process sees it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from observers.dispatch.recorder import Recorder
from observers.manifests.model import Skill
from observers.paths import Folders
from observers.util import files


class Notices:
    """A mark on disk says that the user has been notified. It goes when the skill runs again."""

    def __init__(self, folders: Folders, recorder: Recorder) -> None:
        self._folders = folders
        self._recorder = recorder

    def update(self, skill: Skill, state: str, reason: str | None) -> None:
        """Notify that the skill is in `state` for `reason` or, with `None`, note that it is not."""
        if self._recorder.notify is None:  # These events are not live.
            return
        if reason is None:
            clear_mark(self._folders, skill, state)
        elif _mark(_mark_file(self._folders, skill, state)):
            text = f"{skill.label} has stopped observing: {reason}"
            self._recorder.record("host", "observers", "notification", {"text": text}, None)


def clear_mark(folders: Folders, skill: Skill, state: str) -> None:
    """Note that the skill is no longer in `state`, so that the next time notifies again."""
    with suppress(OSError):
        _mark_file(folders, skill, state).unlink()


def _mark_file(folders: Folders, skill: Skill, state: str) -> Path:
    name = hashlib.sha256(os.fsencode(f"{state} {skill.location}")).hexdigest()[:32]
    return folders.state / "notify/stopped" / name


def _mark(path: Path) -> bool:
    """Make the mark, and say whether it is new. Without it, each reload would notify again."""
    try:
        files.make_private_dir(path.parent)
        path.touch(0o600, exist_ok=False)
    except OSError:
        return False
    return True
