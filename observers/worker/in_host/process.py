"""The host's handle on one worker process: its socket, its output, and its threads and disk use.

No read blocks, and no reply is trusted.
"""

import os
import select
import signal
import socket
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import msgspec

from observers.worker import protocol
from observers.worker.in_host.connector import Connector
from observers.worker.in_host.forker import (
    NO_SIGPIPE,
    STARTUP_SECONDS,
    TEMPLATES,
    TemplateGone,
    TemplateProcess,
)
from observers.worker.protocol import Confined, Policy, Reply, TooManyThreads

#: How many of its host's descriptors a worker takes.
DESCRIPTORS = 2
_MAX_FRAME_BYTES = 2 * protocol.MAX_RECORD_BYTES
_MAX_RAW_OUTPUT = 64 << 20
_THREAD_CHECK_SECONDS = 0.1
_DISK_CHECK_SECONDS = 0.25
# A state folder of many files is measured less often, so that it takes a fiftieth of the time.
_DISK_PAUSE_FACTOR = 50
# Even an empty file takes an inode, and time to count.
_MIN_FILE_BYTES = 4096
_decode = msgspec.msgpack.Decoder(Reply | TooManyThreads).decode


class WorkerFault(Exception):
    """The worker must be replaced. `kind` is the failure record's `error_type`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class WorkerProcess:
    """One process, forked from the template that began with `environment`.

    Use it from one thread at a time; only `kill` is safe from others.
    """

    def __init__(self, policy: Policy, environment: dict[str, str]) -> None:
        if os.name != "posix":
            raise WorkerFault("StartFailed", "skills' code runs only on POSIX systems")
        self._policy = policy
        self._connector: Connector | None = None
        try:
            try:
                self._fork(TEMPLATES.get(environment))
            except TemplateGone:
                self._fork(TEMPLATES.get(environment))
        except (OSError, ValueError) as error:
            raise WorkerFault("StartFailed", f"its worker could not start: {error}") from None
        self._replies, self._raw = self._channel.fileno(), self._raw_pipe.fileno()
        self._outbox, self._inbox, self._output = bytearray(), bytearray(), bytearray()
        self._output_size = 0
        #: How many bytes of replies have been read.
        self.received = 0
        self._open = {self._replies, self._raw}
        self._reaping = threading.Lock()
        self._reaped = False
        self._next_thread_check = self._next_disk_check = 0.0
        self.send(policy)

    def _fork(self, template: TemplateProcess) -> None:
        with ExitStack() as ours, ExitStack() as theirs:
            # A pipe with as large a buffer would use up the user's quota for all pipes.
            host_end, worker_end = socket.socketpair()
            self._channel = ours.enter_context(host_end)
            theirs.enter_context(worker_end)
            reading, writing = os.pipe()
            self._raw_pipe = ours.enter_context(open(reading, "rb", buffering=0))
            theirs.callback(os.close, writing)
            worker_end.setblocking(True)  # Whatever default timeout the host has set.
            host_end.setblocking(False)
            os.set_blocking(reading, False)
            descriptors = [worker_end.fileno(), writing]
            if self._policy.connect:
                self._connector = Connector(self._policy.connect)
                ours.callback(self._connector.close)
                descriptors.append(self._connector.worker_end.fileno())
            try:
                self.template, self._pid = template, template.fork(*descriptors)
            except TemplateGone:
                cause = template.end() or "it was killed, or does not answer"
                raise TemplateGone(f"the template process failed: {cause}") from None
            ours.pop_all()
        if self._connector:
            self._connector.start()

    def ready(self) -> Confined:
        """Wait for the worker to report its level of confinement."""
        reply = self.receive(time.monotonic() + STARTUP_SECONDS)
        if not isinstance(reply, Confined):
            raise WorkerFault("StartFailed", "its worker did not start")
        return reply

    def send(self, message: object) -> None:
        """Queue a message. It goes out while `receive` waits."""
        self._outbox += protocol.frame(message)

    def receive(self, deadline: float) -> Reply | None:
        """Return the next reply, or `None` at the deadline. Raises `WorkerFault`."""
        while True:
            reply = self._next_reply()
            if reply is not None:
                return reply
            if self._replies not in self._open:
                raise self._death()
            self._pump(min(max(deadline - time.monotonic(), 0), _THREAD_CHECK_SECONDS))
            self._check_threads()
            self._check_disk()
            if time.monotonic() >= deadline and self._replies in self._open:
                return self._next_reply()

    def take_output(self) -> str:
        """Return what was written straight to descriptors 1 and 2 since the last call."""
        text = self._output.decode(errors="replace").strip("\n")
        cut = "[cut: too much output]" if self._output_size > len(self._output) else ""
        self._output.clear()
        self._output_size = 0
        return text + cut

    def hang_up(self) -> None:
        """Close our side of the socket, which makes the worker exit."""
        self._outbox.clear()
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        """Signal the worker and whatever it started, and wait for nothing."""
        with self._reaping:
            for kill in () if self._reaped else (os.kill, os.killpg):
                with suppress(OSError):
                    kill(self._pid, signal.SIGKILL)

    def dispose(self) -> int | None:
        """End the worker, and wait. The first call returns its exit code, if that is known."""
        self.kill()
        with self._reaping:
            reaped, self._reaped = self._reaped, True
        self._open.clear()
        self._channel.close()
        self._raw_pipe.close()
        return None if reaped else self.template.reap(self._pid)

    def disown(self) -> None:
        """In a forked child, forget the parent's worker without harming it."""
        self._reaping, self._reaped = threading.Lock(), True
        if self._connector:
            self._connector.close()
        self.dispose()

    def _pump(self, seconds: float) -> None:
        """Wait up to `seconds` for the socket or the output pipe, then read and write once."""
        poll = select.poll()
        for descriptor in self._open:
            writing = descriptor == self._replies and self._outbox
            poll.register(descriptor, select.POLLIN | (select.POLLOUT if writing else 0))
        for descriptor, happened in poll.poll(seconds * 1000):
            with suppress(BlockingIOError):
                if happened & ~select.POLLOUT:
                    self._read(descriptor)
                if happened & select.POLLOUT:
                    self._write()

    def _write(self) -> None:
        try:
            del self._outbox[: self._channel.send(self._outbox, NO_SIGPIPE)]
        except ConnectionError:
            self._outbox.clear()

    def _read(self, descriptor: int) -> None:
        try:
            data = os.read(descriptor, 1 << 16)
        except ConnectionResetError:  # It ended with events unread.
            data = b""
        if not data:
            self._open.remove(descriptor)
        elif descriptor == self._replies:
            self._inbox += data
        else:
            self._output += data[: protocol.MAX_CALL_OUTPUT - len(self._output)]
            self._output_size += len(data)
            if self._output_size > _MAX_RAW_OUTPUT:
                raise WorkerFault("Flood", "it flooded its output")

    def _next_reply(self) -> Reply | None:
        if len(self._inbox) < protocol.HEADER.size:
            return None
        magic, size = protocol.HEADER.unpack_from(self._inbox)
        end = protocol.HEADER.size + size
        if magic == protocol.MAGIC and size <= _MAX_FRAME_BYTES:
            if len(self._inbox) < end:
                return None
            body = self._inbox[protocol.HEADER.size : end]
            del self._inbox[:end]
            self.received += end
            with suppress(msgspec.DecodeError, RecursionError, TypeError, ValueError):
                reply: Reply | TooManyThreads = _decode(body)
                if isinstance(reply, TooManyThreads):
                    raise self._too_many_threads()
                return reply
        raise WorkerFault("BadMessage", "its worker wrote rubbish to its pipe")

    def _check_threads(self) -> None:
        now = time.monotonic()
        if now >= self._next_thread_check:
            self._next_thread_check = now + _THREAD_CHECK_SECONDS
            if _count_threads(self._pid, self._policy.exec) > self._policy.max_threads:
                raise self._too_many_threads()

    def _check_disk(self) -> None:
        if time.monotonic() < self._next_disk_check:
            return
        began = time.thread_time()
        folder, limit = self._policy.state_dir, self._policy.state_mb
        try:
            if _disk_use_exceeds(folder, self._pid, limit * 2**20):
                fix = f"Delete files in {folder}, or raise `workers.state_mb`"
                raise WorkerFault("StateTooLarge", f"its state takes over {limit:g} MiB. {fix}")
        except OSError as error:
            raise WorkerFault("StateTooLarge", f"its state cannot be measured: {error}") from None
        pause = max(_DISK_CHECK_SECONDS, (time.thread_time() - began) * _DISK_PAUSE_FACTOR)
        self._next_disk_check = time.monotonic() + pause

    def _too_many_threads(self) -> WorkerFault:
        limit = f"{self._policy.max_threads} threads and processes (`workers.max_threads`)"
        return WorkerFault("TooManyThreads", f"it went past the limit of {limit}")

    def _death(self) -> WorkerFault:
        """Reap a worker that has closed its socket, and return a fault that says how it died."""
        # A process closes its pipes a moment before it has an exit status.
        deadline = time.monotonic() + 0.5
        while self._raw in self._open and time.monotonic() < deadline:
            self._pump(0.05)
        code = self.dispose()
        if code is None:
            how = "ended, as the template process that it was forked from died or does not answer"
            return WorkerFault("WorkerDied", f"its worker {how}")
        how = f"exited with code {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return WorkerFault("WorkerDied", f"its worker {how}")


def _count_threads(worker: int, with_programs: bool) -> int:
    """Count a worker's threads, and those of its process group, where `/proc` shows them."""
    total = 0
    with suppress(OSError):
        for pid in filter(str.isdigit, os.listdir("/proc")) if with_programs else [str(worker)]:
            with suppress(OSError):  # It has just ended.
                if os.getpgid(int(pid)) == worker:
                    total += len(os.listdir(f"/proc/{pid}/task"))
    return total


def _disk_use_exceeds(folder: str, pid: int, limit: float) -> bool:
    """Return whether `folder` and the deleted files that `pid` holds open take over `limit` bytes.

    Raises `OSError` if a part of the folder cannot be read.
    """
    total = 0
    for statuses in (_files_below(folder), _deleted_open_files(pid)):
        for status in statuses:
            total += max(status.st_blocks * 512, _MIN_FILE_BYTES)
            if total > limit:
                return True
    return False


def _files_below(top: str) -> Iterator[os.stat_result]:
    pending = [top]
    while pending:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)
                    yield status


def _deleted_open_files(pid: int) -> Iterator[os.stat_result]:
    with suppress(OSError):  # It has ended, or this system has no `/proc`.
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                status = os.stat(f"/proc/{pid}/fd/{name}")
                if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                    yield status
