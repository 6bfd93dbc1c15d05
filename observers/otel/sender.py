"""Sending spans to the collector on a thread of their own: live, or for past events."""

import importlib
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from observers.dispatch.lane import Lane
from observers.errors import ObserversError, describe
from observers.events import Event
from observers.otel import status
from observers.otel.collector import MAX_BATCH, TIMEOUT, Collector, Undelivered
from observers.otel.conventions import OtlpSpan
from observers.otel.traces import Traces
from observers.paths import Folders
from observers.util import log

#: Seconds before each new try, unless the collector asks for more.
BACKOFF = (0.5, 1.0, 2.0)
_MAX_RETRY_WAIT = 30.0
#: Seconds to pause after a small batch, so that spans are not sent one request each.
GATHER = 0.2


class Sender(Lane[OtlpSpan]):
    """Sends spans in batches. What cannot be sent is counted, and kept for `doctor`.

    If it is `live`, a loss is logged and the next batch is tried. If not, a loss ends it.
    """

    batch_size = MAX_BATCH

    def __init__(self, collector: Collector, folders: Folders, *, live: bool = True) -> None:
        super().__init__("otlp")
        self.collector = collector
        self._folders = folders
        self._live = live
        self._once = log.Once()
        self._deadline = float("inf")
        self._given_up = False
        #: Why spans were last lost, if any were.
        self.fault: str | None = None

    def _reset(self) -> None:
        super()._reset()
        self._closing = threading.Event()
        self._overflow = self._in_flight = 0

    def send(self, span: OtlpSpan) -> None:
        """Queue a span. Never waits."""
        if not self.put(span, span.size):
            with self._changed:
                self._overflow += 1

    def consume(self, batch: list[OtlpSpan]) -> None:
        self._in_flight = len(batch)
        self._deliver(batch)
        self._in_flight = 0
        with self._changed:
            overflow, self._overflow = self._overflow, 0
        if overflow:
            self._fail("it is too slow, and the queue was full", overflow)
        if self._live and self.backlog < MAX_BATCH:
            self._closing.wait(GATHER)

    def close(self) -> None:
        """Accept no more spans, and try each queued batch once."""
        super().close()
        self._closing.set()

    def finish(self, seconds: float) -> None:
        """Give the collector `seconds` to take what is queued, and count the rest as lost."""
        self.close()
        if self.backlog:
            with suppress(Exception):  # `_deliver` reports it.
                importlib.import_module("observers.otel.wire")  # Before the timeout starts.
        self._deadline = time.monotonic() + seconds
        lost = 0 if self.wait(self._deadline) else self.discard() + self._in_flight
        if lost:
            self._fail("it had not answered when the host closed", lost + self._overflow)
        self._given_up = True

    def _deliver(self, batch: list[OtlpSpan]) -> None:
        for backoff in (*BACKOFF, None):
            try:
                timeout = min(TIMEOUT, max(self._deadline - time.monotonic(), 0.01))
                self.collector.post(batch, timeout)
            except Undelivered as error:
                if backoff is None or error.wait is None or self._closing.is_set():
                    self._fail(str(error), error.lost)
                    return
                self._fail(str(error), 0)
                self._closing.wait(min(max(backoff, error.wait), _MAX_RETRY_WAIT))
            except Exception as error:
                self._fail(f"OpenTelemetry raised {describe(error)}", len(batch))
                return
            else:
                if not self._given_up:
                    status.note_success(self._folders)
                return

    def _fail(self, cause: str, lost: int) -> None:
        if self._given_up:
            return
        status.note_failure(self._folders, self.collector.url, cause, lost)
        if lost:
            self.fault = f"Spans did not reach the OTLP collector {self.collector.url}: {cause}."
            if self._live:
                self._once.warn(self.fault)
            else:
                self._given_up = True
                self.close()
                self.discard()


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
