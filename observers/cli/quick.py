"""A fast path for plain `status` and `state`, which prompts, status bars and agents run often.

Loading typer takes longer than they do. Typer handles any other form, and so every usage error.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def run(arguments: list[str]) -> bool:
    """Run the command if it has a fast path, and return whether it had."""
    words = [word for word in arguments if not word.startswith("-")]
    flags = {word for word in arguments if word.startswith("-")}
    if arguments[:1] == ["status"] and len(words) == 1 and flags <= {"--json", "--all"}:
        with _without_gc():
            from observers.cli import status_table

            status_table.show(status_table.board(ended="--all" in flags), as_json="--json" in flags)
    elif arguments[:1] == ["state"] and len(words) in (2, 3) and flags <= {"--json"}:
        with _without_gc():
            from observers.cli import state_view
            from observers.paths import Folders, Project

            state_view.show(Project.find(".", Folders.find()), *words[1:])
    else:
        return False
    return True


@contextmanager
def _without_gc() -> Iterator[None]:
    """Turn off garbage collection, during imports and at exit. It takes a fifth of the time."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
