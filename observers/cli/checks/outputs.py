"""What is sent out: notifications and exported traces."""

import time
from collections.abc import Iterator

from observers import otel
from observers.cli.checks.finding import RECENT_SECONDS, Facts, Finding, Level
from observers.errors import ObserversError
from observers.notify import terminals, to_service, to_terminal
from observers.notify.channels import (
    NO_DESKTOP,
    NO_TERMINAL,
    Channel,
    Display,
    channels,
    desktop_channel,
    own_display,
    terminal_channel,
)
from observers.notify.faults import read_fault
from observers.notify.notifier import ChannelQueue, state_folder
from observers.notify.sender import Message
from observers.util.text import count


def check_export(facts: Facts) -> Iterator[Finding]:
    """Report what keeps events from being exported."""
    for message in otel.problems(facts.project):
        yield Finding("problem", "export", message)


_SUBJECT = "notifications"
_TEST = Message(
    "observers doctor", "This is a test. Notifications from your skills arrive like this."
)
#: A server has no desktop, a script has no terminal, and users close and leave their terminals.
_NORMAL_CAUSES = (NO_DESKTOP, NO_TERMINAL, terminals.CLOSED, to_terminal.DETACHED)


def check_notifications(facts: Facts) -> Iterator[Finding]:
    """Report the channels that are misconfigured, or have failed in any session."""
    config = facts.survey.config.notify
    found = channels(config, Display({}))
    if config.desktop and config.terminal:
        found.append(desktop_channel(""))
    elif config.desktop and config.terminal is None:
        found.append(terminal_channel(None))
    for channel in found:
        if finding := _misconfigured(channel, facts) or _failed(channel, facts):
            yield finding


def send_test(facts: Facts) -> Iterator[Finding]:
    """Send a test to every channel, and report successes. `check_notifications` has failures."""
    folders = facts.project.folders
    folder = state_folder(folders)
    wanted = channels(facts.survey.config.notify, own_display())
    queues = {channel: ChannelQueue(channel, folder) for channel in wanted}
    for queue in queues.values():
        queue.add(_TEST)
    arrived = False
    for channel, queue in queues.items():
        queue.wait(float("inf"))
        if channel.kind == "desktop" and channel.terminal and read_fault(folder, channel):
            channel = terminal_channel(channel.terminal)
        if not channel.optional and read_fault(folder, channel) is None:
            arrived = True
            yield Finding("ok", _SUBJECT, f"{channel.name} took the test.")
    if not arrived:
        fix = f"see `[notify]` in {folders.config_file}"
        yield Finding("problem", _SUBJECT, "the test reached no channel.", fix)


def _misconfigured(channel: Channel, facts: Facts) -> Finding | None:
    try:
        if channel.kind == "service":
            to_service.client_for(channel.address)
    except ObserversError as error:
        where = f"{facts.project.folders.config_file}: {channel.name}"
        return Finding("problem", _SUBJECT, f"{where} cannot be used: {error}")
    return None


def _failed(channel: Channel, facts: Facts) -> Finding | None:
    fault = read_fault(state_folder(facts.project.folders), channel)
    if fault is None:
        return None
    is_old = time.time() - fault.at.timestamp() > RECENT_SECONDS
    level: Level = "note" if is_old or fault.cause in _NORMAL_CAUSES else "problem"
    message = (
        f"{channel.name} failed at {fault.at.astimezone():%Y-%m-%d %H:%M:%S}: {fault.cause}. "
        f"{count(fault.lost, 'notification')} did not arrive there."
    )
    fix = f"mend it or change `[notify]` in {facts.project.folders.config_file}, then run: "
    return Finding(level, _SUBJECT, message, fix + "observers doctor --notify")
