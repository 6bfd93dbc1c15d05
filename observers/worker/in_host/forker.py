"""The host's handle on the template process, which starts on demand and is replaced if it dies."""

import os
import select
import socket
import subprocess
import threading
import weakref
from array import array
from contextlib import suppress

from observers.util import forks, python
from observers.worker.protocol import FORK, NUMBER, Confined

#: The time that Python itself gets to start on a busy machine. A skill's code has its own limit.
STARTUP_SECONDS = 30
#: A host that has restored the signal's default action would die on writing to a dead process.
NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
_REAP_SECONDS = 5


class TemplateGone(OSError):
    """The template has ended, or does not answer."""


class TemplateProcess:
    """One template. Any thread may use it."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._requests, theirs = socket.socketpair()
        self._requests.settimeout(_REAP_SECONDS)
        self._lock = threading.Lock()
        self._last_line = ""
        #: What the probes found in one of its workers, and the lock under which they run.
        self.proof: Confined | None = None
        self.proving = threading.Lock()
        try:
            self._process = subprocess.Popen(
                python.command("observers.worker.confined.template", options=("-X", "utf8")),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=theirs.fileno(),
                env=environment,
                cwd="/",
                start_new_session=True,
            )
        except BaseException:
            self._requests.close()
            raise
        finally:
            theirs.close()

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def fork(self, channel: int, output: int, *connector: int) -> int:
        """Return the id of a new worker that has these descriptors. Raises `OSError`."""
        pid = self._request(FORK, [channel, output, *connector], STARTUP_SECONDS)
        if pid < 0:
            raise OSError(-pid, os.strerror(-pid))
        return pid

    def reap(self, pid: int) -> int | None:
        """End a worker, once, and return its exit code if the template still answers."""
        try:
            return self._request(pid, [], _REAP_SECONDS)
        except OSError:
            self._process.poll()  # If the template has died, it should not stay a zombie.
            return None

    def end(self) -> str:
        """End it, and so its workers. Return the last line that it printed, if it crashed."""
        # A host that has changed its user may not kill it. Closing the socket then ends it.
        with suppress(PermissionError):
            self._process.kill()
            self._process.wait()
        with self._lock, self._requests, suppress(OSError, IndexError):
            self._requests.setblocking(False)
            printed = self._requests.recv(1 << 16).decode(errors="replace")
            self._last_line = printed.splitlines()[-1]
        return self._last_line

    def disown(self) -> None:
        """In a forked copy of the host, forget the parent's template without harming it."""
        self._process.returncode = 0
        self._requests.close()

    def _request(self, request: int, descriptors: list[int], seconds: float) -> int:
        answer, theirs = os.pipe()
        try:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [theirs, *descriptors]))
            try:
                with self._lock:
                    if self._requests.fileno() < 0:
                        raise TemplateGone
                    self._requests.sendmsg([NUMBER.pack(request)], [rights], NO_SIGPIPE)
            except (ConnectionError, TimeoutError):
                raise TemplateGone from None
            finally:
                os.close(theirs)
            poll = select.poll()
            poll.register(answer, select.POLLIN)
            data = os.read(answer, NUMBER.size) if poll.poll(seconds * 1000) else b""
            if not data:
                raise TemplateGone
            return int(NUMBER.unpack(data)[0])
        finally:
            os.close(answer)


class Templates:
    """This process's templates, which run for as long as anything holds them.

    Usually there is one. Each distinct user, set of groups or starting environment has its own.
    """

    def __init__(self) -> None:
        self._holders: weakref.WeakSet[object] = weakref.WeakSet()
        self._running: dict[object, TemplateProcess] = {}
        self._lock = threading.RLock()
        forks.register(self)

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            while self._running and not self._holders:
                self._running.popitem()[1].end()

    def get(self, environment: dict[str, str]) -> TemplateProcess:
        """Return a running template that began with `environment`, which must hold no secret."""
        # A host that has given up root must not get workers from a template that has not.
        key = os.geteuid(), os.getegid(), *os.getgroups(), *environment.items()
        with self._lock:
            if key in self._running and self._running[key].ended:
                self._running.pop(key).end()
            if key not in self._running:
                self._running[key] = TemplateProcess(environment)
            return self._running[key]

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        while self._running:
            self._running.popitem()[1].disown()


TEMPLATES = Templates()
