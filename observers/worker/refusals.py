"""Explaining what confinement refused, with the command that would allow it.

The kernel only says "Operation not permitted", and an observer may swallow even that. An audit
hook notes each attempt that is bound to be refused. Nothing here enforces anything.
"""

import os
import shlex
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from observers.worker.confine import InForce
from observers.worker.protocol import Load, Policy

_STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.spawn"}
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname"}
#: For each event, the positions of the paths that it writes to.
_WRITES = {"os.mkdir": [0], "os.remove": [0], "os.rmdir": [0], "os.truncate": [0]}
_WRITES |= {"os.rename": [0, 1], "os.link": [1], "os.symlink": [1]}
_METADATA = {"os.chmod", "os.chown", "os.utime", "os.setxattr", "os.removexattr"}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MAX_TOLD = 20
# Libraries try a socket or a program as they are imported, or to learn about the system.
_PROBING = ("<frozen importlib._bootstrap>", "/platform.py", "/ctypes/util.py", "/uuid.py")


class Refusals:
    def __init__(self, policy: Policy, in_force: InForce, load: Load) -> None:
        self._policy = policy
        self._in_force = in_force
        self._allow = f"observers allow {load.selector}"
        self._folder = f"{load.folder}/"
        self._writable = [f"{path}/" for path in (policy.state_dir, os.devnull, *policy.write)]
        #: Each refusal, and whether it is worth telling even if the observer carries on.
        self._noted: dict[str, bool] = {}
        self._told: set[str] = set()
        self._changed_metadata = False
        sys.addaudithook(self._audit)
        if in_force.seccomp:
            os.chmod, os.utime = self._excused(os.chmod), self._excused(os.utime)

    def explain(self, error: BaseException | None) -> str | None:
        """Say what was refused in a call. If the observer carried on, say each thing once."""
        if not self._noted and error is None:
            return None
        noted, self._noted = self._noted, {}
        if error is not None:
            return " ".join(list(noted)[-3:]) or self._from_error(error)
        new = [text for text, meant in noted.items() if meant and text not in self._told]
        del new[_MAX_TOLD - len(self._told) :]
        self._told.update(new)
        return " ".join(new) or None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        policy, seccomp = self._policy, self._in_force.seccomp
        if event == "open":
            if arguments[2] & _WRITE_FLAGS:
                self._note_write(arguments[0])
        elif event in _WRITES:
            relative_to_descriptor = event != "os.truncate" and arguments[-1] not in (None, -1)
            made_already = event == "os.mkdir" and os.path.exists(arguments[0])
            for position in () if relative_to_descriptor or made_already else _WRITES[event]:
                self._note_write(arguments[position])
        elif event == "sqlite3.connect":
            self._note_write(arguments[0], database=True)
        elif event in _STARTS:
            if not policy.exec and (seccomp or (self._in_force.landlock and event != "os.fork")):
                self._note(f"start a program. To let it, run: {self._allow} --exec")
        elif event in _METADATA:
            self._changed_metadata = True
        elif seccomp and not policy.network and _opens_socket(event):
            self._note(f"open a socket. To let it, run: {self._allow} --network")

    def _note_write(self, target: object, database: bool = False) -> None:
        if not self._in_force.landlock or not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.path.realpath(os.fsdecode(target))
        if not f"{path}/".startswith((*self._writable, "/proc/")):
            # SQLite writes beside its file too, or may only be reading.
            fix = self._opening(os.path.dirname(path) if database else path)
            self._note(f"write to {path}. {fix}", certain=not database)

    def _note(self, action: str, certain: bool = True) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and certain and not frame.f_code.co_filename.startswith(self._folder):
            certain, frame = not frame.f_code.co_filename.endswith(_PROBING), frame.f_back
        if len(self._noted) < _MAX_TOLD:
            self._noted[f"It may not {action}"] = certain

    def _opening(self, path: str) -> str:
        """Say how the user can open `path`, in a way that `observers allow` will accept."""

        def too_wide(folder: str) -> bool:
            return any(f"{each}/".startswith(f"{folder.rstrip('/')}/") for each in policy.hidden)

        policy, existing = self._policy, path
        if too_wide(path) or f"{path}/".startswith(tuple(f"{each}/" for each in policy.ours)):
            return "No grant opens that."
        while not os.path.exists(existing):
            existing = os.path.dirname(existing)
        if too_wide(existing):
            return f"To let it, create that and run: {self._allow} --write {shlex.quote(path)}"
        return f"To let it, run: {self._allow} --write {shlex.quote(existing)}"

    def _excused(self, change: Callable[..., None]) -> Any:
        """Let a refused change of mode or times pass, undone, in a folder that may be written.

        seccomp cannot see paths, and `shutil.copy` and `shelve` would not work otherwise.
        """

        def attempt(path: Any, *arguments: Any, **options: Any) -> None:
            try:
                change(path, *arguments, **options)
            except PermissionError:
                name = f"/proc/self/fd/{path}" if isinstance(path, int) else os.fsdecode(path)
                if not f"{os.path.realpath(name)}/".startswith(tuple(self._writable)):
                    raise
                self._changed_metadata = False
                os.lstat(name)  # A missing file is still an error.

        return attempt

    def _from_error(self, error: BaseException) -> str | None:
        if isinstance(error, MemoryError):
            return f"It is limited to {self._policy.memory_mb} MiB by `workers.memory_mb`."
        if isinstance(error, ModuleNotFoundError) and "." not in (error.name or "."):
            declare = "Name its package under `dependencies` in observer.py"
            return f"{declare}, if that is not done, and run: {self._allow} --needs"
        if isinstance(error, KeyError) and _raised_by_environ(error):
            name = shlex.quote(str(error.args[0]))
            if error.args[0] in self._policy.env:
                return f"It is allowed {name}, but its host or the daemon was started without it."
            return f"It has a clean environment. To pass it {name}, run: {self._allow} --env {name}"
        if not isinstance(error, PermissionError) or self._in_force.level == "process":
            return None
        changed_metadata, self._changed_metadata = self._changed_metadata, False
        if changed_metadata:
            return "No grant lets it change a file's mode, owner or times."
        if isinstance(error.filename, str):
            fix = self._opening(os.path.realpath(error.filename))
            return f"It may read only its own folders, the project and what it may write. {fix}"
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
