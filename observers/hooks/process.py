"""Running a program that may hang, flood its output, ignore its input or leave children."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

MAX_OUTPUT = 64 << 10
GRACE_SECONDS = 1
_POLL_SECONDS = 0.02
# The most that a pipe holds, so that one read takes all that an ended program left in it.
_PIPE_BYTES = 1 << 20


class ProcessResult(NamedTuple):
    """How a program ended, and the start of what it printed. `code` is `None` if we ended it."""

    code: int | None
    stdout: str
    stderr: str

    def failure(self, timeout: float) -> str:
        """Describe the failure, with the program's output."""
        if self.code is None:
            how = f"timed out after {timeout:g} s"
        elif self.code < 0:
            how = f"was killed by signal {-self.code}"
        else:
            how = f"exited with {self.code}"
        said = (self.stderr or self.stdout)[:2000]
        return f"{how}: {said}" if said else how


def run(
    arguments: Sequence[str],
    *,
    timeout: float,
    stdin: bytes = b"",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stop: threading.Event | None = None,
) -> ProcessResult:
    """Run a program until it exits, or raise `OSError` if it cannot start.

    At the timeout, on `stop` and on Ctrl-C, its whole process group is killed. A child that
    it leaves behind when it exits in time is neither waited for nor killed.
    """
    pipe = subprocess.PIPE
    with subprocess.Popen(
        arguments, 0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
    ) as process:
        try:
            outputs = _exchange(process, stdin, time.monotonic() + timeout, stop)
        finally:
            code = process.returncode
            if code is None:
                _kill_group(process)
    return ProcessResult(code, *(output.decode(errors="replace").strip() for output in outputs))


def _exchange(
    process: "subprocess.Popen[bytes]", data: bytes, deadline: float, stop: threading.Event | None
) -> list[bytearray]:
    assert process.stdin
    assert process.stdout
    assert process.stderr
    outputs, unsent = [bytearray(), bytearray()], memoryview(data)
    with selectors.PollSelector() as selector:
        os.set_blocking(process.stdin.fileno(), False)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        for pipe, output in zip((process.stdout, process.stderr), outputs, strict=True):
            selector.register(pipe, selectors.EVENT_READ, output)
        while time.monotonic() < deadline and not (stop and stop.is_set()):
            # Stop when it exits, and not at the end of output: a child may keep the pipe open.
            exited = process.poll() is not None
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
            for key, _ in selector.select(0 if exited or not selector.get_map() else _POLL_SECONDS):
                if key.data is None:
                    unsent = _send(key.fd, unsent)
                    if not unsent:
                        selector.unregister(key.fileobj)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _PIPE_BYTES):
                    key.data.extend(chunk[: MAX_OUTPUT - len(key.data)])
                else:
                    selector.unregister(key.fileobj)
            if exited:
                break
    return outputs


def _send(descriptor: int, data: memoryview) -> memoryview:
    """Write what fits, and return the rest."""
    try:
        return data[os.write(descriptor, data) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:
        return data[:0]


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    try:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(GRACE_SECONDS)
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
