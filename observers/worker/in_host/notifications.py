"""The limits on what a skill may tell the user. They are kept in the host, out of its reach."""

import threading
from collections import deque

from observers.redact import redact_text
from observers.util import forks
from observers.util.values import as_text

MAX_CHARS = 1000
MAX_PER_MINUTE = 10
TOO_MANY = f"it sent more than {MAX_PER_MINUTE} notifications in a minute"


def shorten(text: object) -> str:
    """Redact first, because half of a secret is not recognised."""
    clean = redact_text(as_text(text))
    return clean if len(clean) <= MAX_CHARS else clean[: MAX_CHARS - 1] + "\N{HORIZONTAL ELLIPSIS}"


class Allowance:
    """When a skill's latest notifications were let through."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=MAX_PER_MINUTE)
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def spend(self, now: float) -> bool:
        """Count one notification, and say whether it may go."""
        with self._lock:
            if len(self._times) == MAX_PER_MINUTE and abs(now - self._times[0]) < 60:
                return False
            self._times.append(now)
            return True


_shared: dict[object, Allowance] = {}


def shared_allowance(skill: object) -> Allowance:
    """Return the one allowance of a skill in this process, whatever the project or reload."""
    return _shared.get(skill) or _shared.setdefault(skill, Allowance())
