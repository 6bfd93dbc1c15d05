"""What is sent out: notifications and exported traces."""

import os
import time
from collections.abc import Iterator

from observers import otel
from observers.cli.checks.finding import RECENT_SECONDS, Facts, Finding, Level
from observers.errors import ObserversError
from observers.notify.channels import (
    NO_DESKTOP,
    Channel,
    channels,
    fault_file,
    read_fault,
    service_client,
)
from observers.notify.notifier import ChannelQueue
from observers.util.text import count


def check_export(facts: Facts) -> Iterator[Finding]:
    """Report what keeps events from being exported."""
    for message in otel.problems(facts.project):
        yield Finding("problem", "export", message)


_SUBJECT = "notifications"
_TEST = ("observers doctor", "This is a test. Notifications from your skills arrive like this.")


def check_notifications(facts: Facts) -> Iterator[Finding]:
    """Report the channels that are misconfigured or have failed."""
    for channel in channels(facts.survey.config.notify, os.environ):
        if finding := _misconfigured(channel, facts) or _failed(channel, facts):
            yield finding


def send_test(facts: Facts) -> Iterator[Finding]:
    """Send a test to every channel, and report successes. `check_notifications` has failures."""
    folders = facts.project.folders
    wanted = channels(facts.survey.config.notify, os.environ)
    queues = {channel: ChannelQueue(channel, folders) for channel in wanted}
    for queue in queues.values():
        queue.add(_TEST)
    arrived = False
    for channel, queue in queues.items():
        queue.wait(float("inf"))
        if read_fault(fault_file(channel, folders)) is None:
            arrived = True
            yield Finding("ok", _SUBJECT, f"{channel.name} took the test.")
    if not arrived:
        fix = f"see `[notify]` in {folders.config_file}"
        yield Finding("problem", _SUBJECT, "the test reached no channel.", fix)


def _misconfigured(channel: Channel, facts: Facts) -> Finding | None:
    try:
        if channel.kind == "service":
            service_client(channel.address)
    except ObserversError as error:
        where = f"{facts.project.folders.config_file}: {channel.name}"
        return Finding("problem", _SUBJECT, f"{where} cannot be used: {error}")
    return None


def _failed(channel: Channel, facts: Facts) -> Finding | None:
    fault = read_fault(fault_file(channel, facts.project.folders))
    if fault is None:
        return None
    # A server, or a session over SSH, has no desktop, and that is normal.
    harmless = fault.cause == NO_DESKTOP or time.time() - fault.at.timestamp() > RECENT_SECONDS
    level: Level = "note" if harmless else "problem"
    message = (
        f"{channel.name} failed at {fault.at.astimezone():%Y-%m-%d %H:%M:%S}: {fault.cause}. "
        f"{count(fault.lost, 'notification')} did not arrive there."
    )
    fix = f"mend it or change `[notify]` in {facts.project.folders.config_file}, then run: "
    return Finding(level, _SUBJECT, message, fix + "observers doctor --notify")
