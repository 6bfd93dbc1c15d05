"""The commands that prompts, status bars and agents run again and again, in their plain forms.

Loading typer takes longer than they do. Any other form, and so every usage error, is left to it.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def run(arguments: list[str]) -> bool:
    """Run the command if it is one of those, and say whether it was."""
    words = [word for word in arguments if not word.startswith("-")]
    flags = {word for word in arguments if word.startswith("-")}
    if arguments[:1] == ["status"] and len(words) == 1 and flags <= {"--json", "--all"}:
        with _no_collections():
            from observers.cli import status_table

            status_table.show(status_table.board(ended="--all" in flags), as_json="--json" in flags)
    elif arguments[:1] == ["state"] and len(words) in (2, 3) and flags <= {"--json"}:
        with _no_collections():
            from observers.cli import state_view
            from observers.paths import Folders, Project

            state_view.show(Project.find(".", Folders.find()), *words[1:])
    else:
        return False
    return True


@contextmanager
def _no_collections() -> Iterator[None]:
    """Searching new modules for garbage, as they load and at exit, took a fifth of the time."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
