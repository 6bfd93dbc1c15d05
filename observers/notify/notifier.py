"""Delivering notifications, with a queue for each channel, and notifying when a skill stops."""

import hashlib
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from observers.config import NotifyConfig
from observers.dispatch.lane import Lane
from observers.dispatch.recorder import Recorder, SkillKey
from observers.hosts import DIALECTS
from observers.journal.entries import Record
from observers.manifests.model import Skill
from observers.notify import keys, sender
from observers.notify.channels import Channel, Display, channels, desktop_channel, own_display
from observers.notify.faults import note_failure
from observers.notify.keys import KeyFiles, Wanted
from observers.notify.sender import Message
from observers.paths import Folders
from observers.util import files, git
from observers.util.text import printable

#: Notifications about events older than this are replaced by one summary.
LATE_SECONDS = 600
_DAY_SECONDS = 86_400
#: How many days the files of each folder are kept.
_KEEP_DAYS = {"sent": 1, "keys": 7}
_MAX_WAITING = 50
_MAX_NAME_CHARS = 60

#: Gives the display of the session that has an id.
Displays = Callable[[str | None], Display]


def state_folder(folders: Folders) -> Path:
    return folders.state / "notify"


class Notifier:
    """Delivers the notifications of one live runtime. No method waits for a channel."""

    def __init__(self, folders: Folders, displays: Displays | None = None) -> None:
        self.config = NotifyConfig()
        self._folder = state_folder(folders)
        self._displays = displays or (lambda session_id: own_display())
        self._queues: dict[Channel, ChannelQueue] = {}
        self._prune_at = 0.0

    def deliver(self, record: Record, host: str | None, key: SkillKey | None) -> None:
        """Send a redacted record of kind `notification` to each channel, at most once."""
        wanted = channels(self.config, self._displays(record.session_id))
        if not wanted:
            return
        is_late = time.time() - record.timestamp.timestamp() > LATE_SECONDS
        if not self._is_first(record.record_id):
            # A new daemon repeats dismissals too. If one has just withdrawn this, show it again.
            if key is None or is_late or KeyFiles(self._folder, keys.name_of(*key)).wanted():
                return
            wanted = [replace(each, terminal=None) for each in wanted if each.kind == "desktop"]
        text = printable(record.data.get("text", ""), keep="\n\t")
        message = Message(_title(record, host), text, record_id=record.record_id)
        if is_late:
            if key is not None:
                self.dismiss(key)
            # A backlog gets one summary. Dropping it would lose what a skill says only once.
            if not self._is_first(f"late {message.title} {time.time() // LATE_SECONDS}"):
                return
            text = (
                f"Notifications about earlier events, from {record.timestamp.astimezone():%a %H:%M}"
                " on, were held back. To read them, run: observers log --event notification"
            )
            message = replace(message, text=text)
        elif key is not None:
            desktop = next((each.address for each in wanted if each.kind == "desktop"), "")
            with suppress(OSError):  # On a full disk it is still shown, and cannot be withdrawn.
                self._set_wanted(key, Wanted(record.record_id, desktop))
                message = replace(message, key=keys.name_of(*key))
        for channel in wanted:
            self._send(channel, message)

    def dismiss(self, key: SkillKey) -> bool:
        """Withdraw the notification with this key, and return whether there was one."""
        with suppress(OSError):
            return self._set_wanted(key, None)
        return False

    def close(self) -> None:
        """Hand the queued messages to sender processes, which outlive this one."""
        for queue in list(self._queues.values()):
            queue.send_waiting()

    def _set_wanted(self, key: SkillKey, wanted: Wanted | None) -> bool:
        """Store what a key should show, and clear other desktops. Return whether it was in use."""
        name = keys.name_of(*key)
        stored = KeyFiles(self._folder, name)
        earlier = stored.wanted()
        if earlier != wanted:
            stored.set_wanted(wanted)
        desktops = {*stored.shown(), earlier.desktop if earlier else ""}
        for address in desktops - {"", wanted.desktop if wanted else ""}:
            self._send(desktop_channel(address, optional=True), Message(key=name))
        return earlier is not None

    def _send(self, channel: Channel, message: Message) -> None:
        self._queues.setdefault(channel, ChannelQueue(channel, self._folder)).add(message)

    def _is_first(self, key: str) -> bool:
        """Deduplicate across processes with a marker file: a new daemon repeats the last events."""
        self._prune()
        sent = self._folder / "sent"
        try:
            name = hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
            (files.make_private_dir(sent) / name).touch(0o600, exist_ok=False)
        except FileExistsError:
            return not sent.is_dir()
        except OSError:
            pass  # Better twice than never.
        return True

    def _prune(self) -> None:
        now = time.time()
        if now > self._prune_at:
            self._prune_at = now + _DAY_SECONDS
            for name, days in _KEEP_DAYS.items():
                with suppress(OSError):
                    for file in (self._folder / name).iterdir():
                        if now - file.stat().st_mtime > days * _DAY_SECONDS:
                            file.unlink()


def _title(record: Record, host: str | None) -> str:
    """Return, for example, `notifier: Claude Code in app (main)`."""

    def short(name: str) -> str:
        return name if len(name) <= _MAX_NAME_CHARS else f"{name[: _MAX_NAME_CHARS - 3]}..."

    agent = DIALECTS[host].title if host in DIALECTS else host
    title = f"{record.skill}: {short(agent)}" if agent else record.skill
    if record.project:
        title += f" in {short(os.path.basename(record.project) or record.project)}"
        branch = git.branch(record.project)
        title += f" ({short(branch)})" if branch else ""
    return printable(title)


class ChannelQueue(Lane["subprocess.Popen[bytes]"]):
    """Runs one sender at a time for a channel. The lane's thread only waits for it to end."""

    batch_size = 1

    def __init__(self, channel: Channel, folder: Path) -> None:
        super().__init__("notify")
        self._channel, self._folder = channel, folder

    def _reset(self) -> None:
        super()._reset()
        self._waiting: list[Message] = []
        self._sending = False

    def add(self, message: Message) -> None:
        with self._mutex:
            if self._channel.absence:
                self._fail(self._channel.absence, 1)
            elif len(self._waiting) >= _MAX_WAITING and not message.is_withdrawal:
                self._fail("it could not keep up", 1)
            elif message not in self._waiting:
                self._waiting.append(message)
            if not self._sending:
                self.send_waiting()

    def send_waiting(self) -> None:
        with self._mutex:
            messages, self._waiting = self._waiting, []
            try:
                if messages:
                    self.put(sender.start(self._channel, messages, self._folder), 0)
                    self._sending = True
            except OSError as error:
                self._fail(f"its sender did not start: {error}", len(messages))

    def consume(self, batch: list["subprocess.Popen[bytes]"]) -> None:
        if code := batch[0].wait():
            self._fail(f"its sender ended with status {code}", 1)
        with self._mutex:
            self._sending = False
            self.send_waiting()

    def _fail(self, cause: str, lost: int) -> None:
        note_failure(self._folder, self._channel, cause, lost)


class Notices:
    """Notifies once when a skill stops. A marker file prevents repeats until it runs again."""

    def __init__(self, folders: Folders, recorder: Recorder) -> None:
        self._folders = folders
        self._recorder = recorder

    def update(self, skill: Skill, state: str, reason: str | None) -> None:
        """Notify that the skill is in `state` for `reason`. With `None`, clear the marker."""
        if self._recorder.notifier is None:  # These events are not live.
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
