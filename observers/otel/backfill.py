"""Sending past events, for a caller that can wait and wants to hear of a failure."""

from collections.abc import Iterable

from observers.errors import ObserversError
from observers.events import Event
from observers.otel.collector import Collector
from observers.otel.conventions import OtlpSpan
from observers.otel.sender import Sender
from observers.otel.traces import Traces
from observers.paths import Folders


def backfill(events: Iterable[Event], collector: Collector, folders: Folders) -> int:
    """Send the spans of `events`, and return how many. Stops at the first that is lost."""
    sender = Sender(collector, folders, live=False)
    sent = 0

    def drain() -> None:
        sender.wait(float("inf"))
        if sender.fault:
            raise ObserversError(sender.fault)

    def send(span: OtlpSpan) -> None:
        nonlocal sent
        sender.send(span)
        sent += 1
        if sender.crowded or sender.fault:
            drain()

    try:
        traces = Traces(send, content=collector.content, identity=collector.identity)
        for event in events:
            traces.feed(event)
        traces.finish()
        drain()
    finally:
        sender.discard()
        sender.close()
    return sent
