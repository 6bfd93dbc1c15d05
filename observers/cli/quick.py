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
    elif arguments[:1] == ["search"]:
        with _without_gc():
            return _search(arguments[1:])
    else:
        return False
    return True


def _search(arguments: list[str]) -> bool:
    from observers.cli import search_view, times

    given: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        if word in ("--file", "--project", "--since"):
            given[word] = next(words, "")
        elif word in ("--all", "--json"):
            given[word] = word
        elif word.startswith("-") or "text" in given:
            return False
        else:
            given["text"] = word
    since = times.read_time(given.get("--since", ""))
    is_valid = all(given.values()) and bool(since) == ("--since" in given)
    if not (is_valid and given.keys() & {"text", "--file"}):
        return False
    search_view.show(
        given.get("text", ""),
        file=given.get("--file"),
        project=given.get("--project"),
        since=since,
        everything="--all" in given,
        as_json="--json" in given,
    )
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
