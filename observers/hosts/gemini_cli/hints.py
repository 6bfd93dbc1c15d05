"""Gemini CLI's hints: what the user types during a turn, and the reports of background commands."""

import re
from typing import NamedTuple

from observers.events import Status

_HINT = r"(?s)User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>"
_REPORT = (
    r"(?s)(?:<output>\s*)?\[Background command completed (successfully)?"
    r".*?background-(\d+)\.log\](?:.*?</output>)?"
)


class Hint(NamedTuple):
    typed: str
    #: How each command that reports in it has ended, by its process's id.
    ended: dict[str, Status]


def read(text: str) -> Hint | None:
    """Return what a prompt holds, if it is a hint."""
    hint = re.match(_HINT, text)
    if hint is None:
        return None
    reports = re.findall(_REPORT, hint[1])
    ended: dict[str, Status] = {pid: "ok" if succeeded else "error" for succeeded, pid in reports}
    return Hint(re.sub(_REPORT, "", hint[1]).strip(), ended)
