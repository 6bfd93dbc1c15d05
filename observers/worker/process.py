"""A worker as its parent sees it: pipes that never block, and replies that are never believed."""

import os
import select
import signal
import subprocess
import threading
import time
from contextlib import suppress

import msgspec

from observers.util import python
from observers.worker import protocol
from observers.worker.protocol import Policy, Ready, Reply, TooManyThreads

# The time that Python itself gets to start on a busy machine. A skill's code has its own limit.
_STARTUP_SECONDS = 30
_MAX_FRAME_BYTES = 2 * protocol.MAX_RECORD_BYTES
_MAX_RAW_OUTPUT = 64 << 20
_COUNT_EVERY = 0.1
_decode = msgspec.msgpack.Decoder(Reply | TooManyThreads).decode


class WorkerFault(Exception):
    """The worker is of no more use. `kind` is the failure record's `error_type`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class WorkerProcess:
    """One process. Use it from the thread that made it; only `kill` is safe from others."""

    def __init__(self, policy: Policy, environment: dict[str, str]) -> None:
        if os.name != "posix":
            raise WorkerFault("StartFailed", "skills' code runs only on POSIX systems")
        import fcntl

        # A host that has restored the default action would die of a write to a dead worker.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        try:
            self._process = subprocess.Popen(
                python.command("observers.worker.child", options=("-X", "utf8")),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env=environment,
                cwd=policy.state_dir,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise WorkerFault("StartFailed", f"its worker could not start: {error}") from None
        process = self._process
        self._pipes = [pipe for pipe in (process.stdin, process.stdout, process.stderr) if pipe]
        self._to, self._replies, self._raw = (pipe.fileno() for pipe in self._pipes)
        for descriptor in (self._to, self._replies, self._raw):
            os.set_blocking(descriptor, False)
        # Each system call gives up the GIL, and a busy host is slow to give it back.
        with suppress(AttributeError, OSError):
            fcntl.fcntl(self._to, fcntl.F_SETPIPE_SZ, 1 << 18)
        self._outbox, self._inbox, self._output = bytearray(), bytearray(), bytearray()
        self._output_size = 0
        #: How many bytes of replies have been read.
        self.received = 0
        self._open = {self._replies, self._raw}
        self._reaping = threading.Lock()
        self._policy = policy
        self._next_count = 0.0
        self.send(policy)

    def ready(self) -> Ready:
        """Wait for the worker to say how far it is confined."""
        reply = self.receive(time.monotonic() + _STARTUP_SECONDS)
        if not isinstance(reply, Ready):
            raise WorkerFault("StartFailed", "its worker did not start")
        return reply

    def send(self, message: object) -> None:
        """Queue a message. It goes out while `receive` waits."""
        self._outbox += protocol.frame(message)

    def receive(self, deadline: float) -> Reply | None:
        """Return the next reply, or `None` at the deadline. Raises `WorkerFault`."""
        while (reply := self._next_reply()) is None:
            if self._replies not in self._open:
                raise self._ended()
            self._pump(min(max(deadline - time.monotonic(), 0), _COUNT_EVERY))
            self._check_threads()
            if time.monotonic() >= deadline and self._replies in self._open:
                return self._next_reply()
        return reply

    def take_output(self) -> str:
        """Return what was written straight to descriptors 1 and 2 since the last call."""
        text = self._output.decode(errors="replace").strip("\n")
        cut = "[cut: too much output]" if self._output_size > len(self._output) else ""
        self._output.clear()
        self._output_size = 0
        return text + cut

    def hang_up(self) -> None:
        """Say that no more events will come, which the worker answers by exiting."""
        self._outbox.clear()
        self._pipes[0].close()

    def kill(self) -> None:
        """End the worker and whatever it started, and reap it."""
        with self._reaping:
            if self._process.returncode is None:
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def dispose(self) -> None:
        self.kill()
        for pipe in self._pipes:
            pipe.close()

    def disown(self) -> None:
        """In a forked child, let go of the parent's worker without harming it."""
        self._reaping = threading.Lock()
        self._process.returncode = 0
        self.dispose()

    def _pump(self, seconds: float) -> None:
        poll = select.poll()
        for descriptor in self._open:
            poll.register(descriptor, select.POLLIN)
        if self._outbox:
            poll.register(self._to, select.POLLOUT)
        for descriptor, _ in poll.poll(seconds * 1000):
            with suppress(BlockingIOError):
                self._write() if descriptor == self._to else self._read(descriptor)

    def _write(self) -> None:
        try:
            del self._outbox[: os.write(self._to, self._outbox)]
        except BrokenPipeError:
            self._outbox.clear()

    def _read(self, descriptor: int) -> None:
        data = os.read(descriptor, 1 << 16)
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
        if (now := time.monotonic()) >= self._next_count:
            self._next_count = now + _COUNT_EVERY
            if _count_threads(self._process.pid, self._policy.exec) > self._policy.max_threads:
                raise self._too_many_threads()

    def _too_many_threads(self) -> WorkerFault:
        limit = f"{self._policy.max_threads} threads and processes (`workers.max_threads`)"
        return WorkerFault("TooManyThreads", f"it went past the limit of {limit}")

    def _ended(self) -> WorkerFault:
        # A process closes its pipes a moment before it has an exit status.
        patience = time.monotonic() + 0.5
        while self._raw in self._open and time.monotonic() < patience:
            self._pump(0.05)
        self.kill()
        code = self._process.returncode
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
