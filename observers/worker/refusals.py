"""Explaining what confinement refused, with the command that would allow it.

The kernel only says "Operation not permitted", and an observer may swallow even that. An audit
hook notes each attempt that is bound to be refused. It enforces nothing.
"""

import os
import shlex
import sys
from typing import Any

from observers.worker.confine import InForce
from observers.worker.protocol import Policy

_STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.spawn"}
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname"}
#: For each event, the positions of the paths that it writes to.
_WRITES = {"os.mkdir": [0], "os.remove": [0], "os.rmdir": [0], "os.truncate": [0]}
_WRITES |= {"os.rename": [0, 1], "os.link": [1], "os.symlink": [1]}
_METADATA = {"os.chmod", "os.chown", "os.utime", "os.setxattr", "os.removexattr"}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MAX_TOLD = 20


class Refusals:
    def __init__(self, policy: Policy, in_force: InForce, selector: str) -> None:
        self._policy = policy
        self._in_force = in_force
        self._allow = f"observers allow {selector}"
        self._writable = [f"{path}/" for path in (policy.state_dir, os.devnull, *policy.write)]
        self._noted: dict[str, None] = {}
        self._told: set[str] = set()
        self._changed_metadata = False
        sys.addaudithook(self._audit)

    def explain(self, error: BaseException | None) -> str | None:
        """Say what was refused in a call. If the observer carried on, say each thing once."""
        if not self._noted and error is None:
            return None
        noted, self._noted = list(self._noted), {}
        if error is not None:
            return " ".join(noted[-3:]) or self._from_error(error)
        new = [text for text in noted if text not in self._told][: _MAX_TOLD - len(self._told)]
        self._told.update(new)
        return " ".join(new) or None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        policy, seccomp = self._policy, self._in_force.seccomp
        if event == "open":
            if arguments[2] & _WRITE_FLAGS:
                self._note_write(arguments[0])
        elif event in _WRITES:
            for position in _WRITES[event]:
                if event != "os.mkdir" or not os.path.exists(arguments[0]):
                    self._note_write(arguments[position])
        elif event in _STARTS:
            if not policy.exec and (seccomp or (self._in_force.landlock and event != "os.fork")):
                self._note("start a program", "--exec")
        elif event in _METADATA:
            self._changed_metadata = True
        elif seccomp and not policy.network and _opens_socket(event):
            self._note("open a socket", "--network")

    def _note_write(self, target: object) -> None:
        if not self._in_force.landlock or not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.path.realpath(os.fsdecode(target))
        if not f"{path}/".startswith(tuple(self._writable)):
            existing = path
            while not os.path.exists(existing):
                existing = os.path.dirname(existing)
            self._note(f"write to {path}", f"--write {shlex.quote(existing)}")

    def _note(self, action: str, flag: str) -> None:
        if len(self._noted) < _MAX_TOLD:
            self._noted[f"It may not {action}. To let it, run: {self._allow} {flag}"] = None

    def _from_error(self, error: BaseException) -> str | None:
        if isinstance(error, MemoryError):
            return f"It is limited to {self._policy.memory_mb} MiB by `workers.memory_mb`."
        if isinstance(error, KeyError) and _raised_by_environ(error):
            name = shlex.quote(str(error.args[0]))
            return f"It has a clean environment. To pass it {name}, run: {self._allow} --env {name}"
        if not isinstance(error, PermissionError) or self._in_force.level == "process":
            return None
        changed_metadata, self._changed_metadata = self._changed_metadata, False
        if changed_metadata:
            return "No grant lets it change a mode, owner or time. To copy, use shutil.copyfile."
        if isinstance(error.filename, str):
            path = shlex.quote(os.path.realpath(error.filename))
            return (
                "It may read only its own folders, the project and what it may write. "
                f"To open this too, run: {self._allow} --write {path}"
            )
        return "Confinement refused this, and no `observers allow` grant covers it."


def _opens_socket(event: str) -> bool:
    if event != "socket.__new__":
        return event in _LOOKUPS
    # `socket.socketpair`, which is allowed, wraps its two ends in the same call.
    caller = sys._getframe(2).f_back
    return caller is None or caller.f_code.co_name != "socketpair"


def _raised_by_environ(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace is not None and trace.tb_frame.f_code.co_qualname == "_Environ.__getitem__"
