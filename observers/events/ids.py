"""Event ids, unique across threads and forks. Taking one enters no Python code."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import chain, product, repeat
from typing import Any


def _ids() -> Iterator[str]:
    """Yield a random prefix with each of 2**40 endings in turn."""
    digits = bytes(range(256)).hex(" ").split()
    stems = map("".join, product([os.urandom(9).hex()], *[digits] * 4))
    # Splitting a line of 256 ids is the cheapest way to make them.
    lines = map(" ".join(f"*{pair}" for pair in digits).replace, repeat("*"), stems)
    return chain.from_iterable(map(str.split, lines, repeat(" ")))


next_id: Any = partial(next, _ids())
if hasattr(os, "register_at_fork"):
    # The structs hold this very object, so a forked child re-points it in place.
    os.register_at_fork(after_in_child=lambda: next_id.__setstate__((next, (_ids(),), {}, None)))
