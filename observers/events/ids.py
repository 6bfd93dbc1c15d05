"""Event ids, unique across threads and forks: a random prefix for each process, and a count."""

import os
from itertools import count

_prefix = os.urandom(9).hex()
_numbers = count(1_000_000_000)  # So that ids are of one length, and sort in the order made.


def next_id() -> str:
    return f"{_prefix}{next(_numbers)}"


def own_prefix() -> str:
    return _prefix


def prefix_of(event_id: str) -> str:
    """Return the part of an id that names the process, if `next_id` made it."""
    return event_id[: len(_prefix)]


def _renew_prefix() -> None:
    global _prefix
    _prefix = os.urandom(9).hex()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_prefix)
