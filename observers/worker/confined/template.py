"""The process that workers are forked from, so that they share one copy of Python and our code.

Its host sends it nothing but descriptors, which it does not read, and the ids of its own children.
So no worker can find another's event, code or secret in the memory that it inherits.
"""

import gc
import os
import select
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from observers.worker.confined import child, confine
from observers.worker.protocol import CONNECTOR_DESCRIPTOR, FORK, NUMBER

# A forked copy of the host can keep the socket open after the host has gone.
_HOST_CHECK_SECONDS = 5.0
_REAP_SECONDS = 0.002


class Template:
    """Answers each request on the pipe that came with it, so that none waits for another."""

    def __init__(self) -> None:
        self._host = os.getppid()
        self._requests = socket.socket(fileno=os.dup(0))
        self._requests.setblocking(True)
        #: A child stays a zombie until the host asks, so that its id cannot be reused early.
        self._children: set[int] = set()
        #: For each child that was killed, the pipe on which the host waits for its exit code.
        self._dying: dict[int, int] = {}

    def serve(self) -> None:
        """Return in each new worker. In the template, exit when the host has gone."""
        while os.getppid() == self._host:
            timeout = _REAP_SECONDS if self._dying else _HOST_CHECK_SECONDS
            if select.select([self._requests], [], [], timeout)[0]:
                try:
                    request, descriptors, _, _ = socket.recv_fds(self._requests, NUMBER.size, 4)
                except ConnectionError:
                    break
                if not request:
                    break
                [pid] = NUMBER.unpack(request)
                if pid != FORK:
                    self._kill(pid)
                    self._dying[pid] = descriptors[0]
                elif self._fork(*descriptors):
                    return
            self._reap()
        for pid in self._children:
            self._kill(pid)
        os._exit(0)

    def _fork(self, answer: int, channel: int, output: int, *connector: int) -> bool:
        """Fork a worker. Return true in the worker, and false in the template."""
        try:
            pid = os.fork()
        except OSError as error:
            _answer(answer, -(error.errno or 1))
        else:
            if pid == 0:
                os.setsid()
                for standard, descriptor in enumerate((channel, output, output)):
                    os.dup2(descriptor, standard)
                self._requests.close()
                for descriptor in (answer, channel, output, *self._dying.values()):
                    os.close(descriptor)
                for descriptor in connector:
                    # The template's own socket had this number, and has just been closed.
                    os.dup2(descriptor, CONNECTOR_DESCRIPTOR)
                    os.close(descriptor)
                return True
            self._children.add(pid)
            _answer(answer, pid)
        for descriptor in (channel, output, *connector):
            os.close(descriptor)
        return False

    def _kill(self, pid: int) -> None:
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(pid, signal.SIGKILL)

    def _reap(self) -> None:
        for pid in list(self._dying):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self._children.remove(pid)
                _answer(self._dying.pop(pid), os.waitstatus_to_exitcode(status))


def _answer(pipe: int, number: int) -> None:
    with suppress(BrokenPipeError):  # The host has stopped waiting.
        os.write(pipe, NUMBER.pack(number))
    os.close(pipe)


def main() -> NoReturn:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # If the host ignores this signal, so do we, and the kernel would reap the workers itself.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    confine.prepare()
    # The collector writes to each object that it visits, which would copy its page in each worker.
    gc.freeze()
    template = os.getpid()
    Template().serve()
    child.main(template)


if __name__ == "__main__":
    main()
