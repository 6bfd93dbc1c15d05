"""Unified diffs of edits, in one form from whatever an agent gives."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from observers.hosts.engine.payload import Payload
from observers.util import diff

_NO_FILE = "/dev/null"
_NO_NEWLINE = "\n\\ No newline at end of file"
_HUNK_HEADER = r"(?m)^@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@.*\n?"


class Hunk(NamedTuple):
    old_start: int
    new_start: int
    #: Each begins with a space, `-` or `+`, or with `\` if it is a note.
    lines: list[str]


def of_hunks(hunks: Iterable[Hunk]) -> str:
    """Return the part of a diff that follows the file's names."""
    lines = []
    for old_start, new_start, changes in hunks:
        old, new = (sum(line[:1] in (" ", mark) for line in changes) for mark in "-+")
        lines += [f"@@ -{old_start},{old} +{new_start},{new} @@", *changes]
    return "".join(f"{line}\n" for line in lines)


def hunks_in(text: str) -> list[Hunk]:
    """Return the hunks of one file's unified diff."""
    parts = re.split(_HUNK_HEADER, text)[1:]
    found = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [Hunk(int(old), int(new), _lines(body)) for old, new, body in found]


def of_diff(text: str | None) -> str | None:
    return None if text is None else of_hunks(hunks_in(text))


def between(before: str | None, after: str | None) -> str | None:
    """Return the hunks that turn one text into another, or `None` if either is unknown."""
    if before is None or after is None:
        return None
    old, new = (_lines(text) for text in (before, after))
    for lines, text in ((old, before), (new, after)):
        if lines and not text.endswith("\n"):
            lines[-1] += _NO_NEWLINE
    return of_diff("\n".join(diff.unified(old, new, "", "")) + "\n")


def of_display(shown: Payload) -> str | None:
    """Return the hunks of what Gemini CLI, or an agent derived from it, shows of an edit.

    Its own diff may leave out changes to white space, and its saved texts may be cut.
    """
    before, after = shown.text("originalContent"), shown.text("newContent")
    exact = None if shown.get("truncatedForSession") else between(before, after)
    return exact or of_diff(shown.text("fileDiff"))


def unified(path: str, hunks: str | None) -> str | None:
    """Return a whole diff. The other side of a new or an emptied file is `/dev/null`."""
    if not hunks:
        return hunks
    old = _NO_FILE if re.match(r"@@ -0,0 \S+ @@\n(?:[+\\].*\n)*\Z", hunks) else path
    new = _NO_FILE if re.match(r"@@ \S+ \+0,0 @@\n(?:[-\\].*\n)*\Z", hunks) else path
    return f"--- {old}\n+++ {new}\n{hunks}"


def _lines(text: str) -> list[str]:
    # `splitlines` would also break at a form feed.
    return text.removesuffix("\n").split("\n") if text else []
