"""A fast path for plain `status`, `state` and `search`, which are run often and waited for.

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
    if arguments == ["status", "--line"]:
        with _without_gc():
            from observers.cli import status_line, status_table

            status_line.show(status_table.board(ended=False, projects=None))
    elif arguments[:1] == ["status"] and len(words) == 1 and flags <= {"--json", "--all"}:
        with _without_gc():
            from observers.cli import status_table

            status_table.show(status_table.board(ended="--all" in flags), as_json="--json" in flags)
    elif arguments[:1] == ["state"] and len(words) in (2, 3) and flags <= {"--json"}:
        with _without_gc():
            from observers.cli import state_view
            from observers.paths import Folders, Project

            state_view.show(Project.find(".", Folders.find()), *words[1:])
    elif arguments[:1] == ["search"] and _is_plain_search(arguments[1:]):
        with _without_gc():
            from observers.cli import search_view
            from observers.journal.reader import Query

            text, file = ("", words[1]) if "--file" in flags else (words[1], None)
            search_view.show(
                Query(), text, file, everything="--all" in flags, as_json="--json" in flags
            )
    else:
        return False
    return True


def _is_plain_search(arguments: list[str]) -> bool:
    """Say whether they are one TEXT or one `--file PATH`, with `--json` or `--all` around it."""
    match [word for word in arguments if word not in ("--json", "--all")]:
        case [word] if word:
            return not word.startswith("-")
        case ["--file", word] if word:
            return not word.startswith("-") and arguments[arguments.index("--file") + 1] == word
    return False


@contextmanager
def _without_gc() -> Iterator[None]:
    """Turn off garbage collection, during imports and at exit. It takes a fifth of the time."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
