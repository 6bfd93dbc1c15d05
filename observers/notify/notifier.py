"""Delivering notifications, with a queue for each channel, and notifying when a skill stops."""

import hashlib
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from observers.config import NotifyConfig
from observers.dispatch.lane import Lane
from observers.dispatch.recorder import Recorder
from observers.journal.entries import Record
from observers.manifests.model import Skill
from observers.notify import sender
from observers.notify.channels import NO_DESKTOP, Channel, channels, fault_file, note_failure
from observers.notify.sender import Message
from observers.paths import Folders
from observers.util import files
from observers.util.text import printable

#: Notifications about events older than this are replaced by one summary.
LATE_SECONDS = 600
_KEEP_MARKS_SECONDS = 86_400
_MAX_WAITING = 50

#: Gives the desktop variables of the session that has an id.
Desktops = Callable[[str | None], Mapping[str, str]]


class Notifier:
    """Delivers the notifications of one live runtime. No method waits for a channel."""

    def __init__(self, folders: Folders, desktops: Desktops | None = None) -> None:
        self.config = NotifyConfig()
        self._folders = folders
        self._desktops = desktops or (lambda session_id: os.environ)
        self._sent = folders.state / "notify/sent"
        self._queues: dict[Channel, ChannelQueue] = {}
        self._prune_at = 0.0

    def deliver(self, record: Record) -> None:
        """Send a redacted record of kind `notification` to each channel, at most once."""
        wanted = channels(self.config, self._desktops(record.session_id))
        if not wanted or not self._is_first(record.record_id):
            return
        title = printable(f"{record.skill} in {os.path.basename(record.project or '')}")
        text = printable(record.data.get("text", ""), keep="\n\t")
        if time.time() - record.timestamp.timestamp() > LATE_SECONDS:
            # A backlog gets one summary. Dropping it would lose what a skill says only once.
            if not self._is_first(f"late {title} {time.time() // LATE_SECONDS}"):
                return
            text = (
                f"Notifications about earlier events, from {record.timestamp.astimezone():%a %H:%M}"
                " on, were held back. To read them, run: observers log --event notification"
            )
        for channel in wanted:
            queue = self._queues.setdefault(channel, ChannelQueue(channel, self._folders))
            queue.add((title, text))

    def close(self) -> None:
        """Hand the queued messages to sender processes, which outlive this one."""
        for queue in list(self._queues.values()):
            queue.send_waiting()

    def _is_first(self, key: str) -> bool:
        """Deduplicate across processes with a marker file: a new daemon repeats the last events."""
        self._prune()
        try:
            name = hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
            (files.make_private_dir(self._sent) / name).touch(0o600, exist_ok=False)
        except FileExistsError:
            return not self._sent.is_dir()
        except OSError:
            pass  # Better twice than never.
        return True

    def _prune(self) -> None:
        now = time.time()
        if now > self._prune_at:
            self._prune_at = now + _KEEP_MARKS_SECONDS
            with suppress(OSError):
                for mark in self._sent.iterdir():
                    if now - mark.stat().st_mtime > _KEEP_MARKS_SECONDS:
                        mark.unlink()


class ChannelQueue(Lane["subprocess.Popen[bytes]"]):
    """Runs one sender at a time for a channel. The lane's thread only waits for it to end."""

    batch_size = 1

    def __init__(self, channel: Channel, folders: Folders) -> None:
        super().__init__("notify")
        self._channel = channel
        self._fault_file = fault_file(channel, folders)

    def _reset(self) -> None:
        super()._reset()
        self._waiting: list[Message] = []
        self._sending = False

    def add(self, message: Message) -> None:
        with self._mutex:
            if self._channel.kind == "desktop" and not self._channel.address:
                note_failure(self._fault_file, NO_DESKTOP, 1)
            elif len(self._waiting) >= _MAX_WAITING:
                note_failure(self._fault_file, "it could not keep up", 1)
            else:
                self._waiting.append(message)
            if not self._sending:
                self.send_waiting()

    def send_waiting(self) -> None:
        with self._mutex:
            messages, self._waiting = self._waiting, []
            try:
                if messages:
                    self.put(sender.start(self._channel, messages, self._fault_file), 0)
                    self._sending = True
            except OSError as error:
                note_failure(self._fault_file, f"its sender did not start: {error}", len(messages))

    def consume(self, batch: list["subprocess.Popen[bytes]"]) -> None:
        if code := batch[0].wait():
            note_failure(self._fault_file, f"its sender ended with status {code}", 1)
        with self._mutex:
            self._sending = False
            self.send_waiting()


class Notices:
    """Notifies once when a skill stops. A marker file prevents repeats until it runs again."""

    def __init__(self, folders: Folders, recorder: Recorder) -> None:
        self._folders = folders
        self._recorder = recorder

    def update(self, skill: Skill, state: str, reason: str | None) -> None:
        """Notify that the skill is in `state` for `reason`. With `None`, clear the marker."""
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
    """Create the marker, and say whether it is new. Without it, each reload would notify again."""
    try:
        files.make_private_dir(path.parent)
        path.touch(0o600, exist_ok=False)
    except OSError:
        return False
    return True
