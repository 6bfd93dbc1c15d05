"""How a tool call of Gemini CLI went, whether a hook or a transcript tells of it."""

import re

from observers.events import Status
from observers.hosts.engine.payload import Payload
from observers.util.values import as_text

# What follows a command's output. It has one of the first two lines only if it failed.
_TRAILER = (
    r"\n(Exit Code: -?[1-9]\d*|Signal: (?!0\b)[^\s(]+)"
    r"(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*(?:\n</untrusted_context>)?\s*$"
)
_ENDED = r"Termination Reason: (\w+)"


def outcome(kind: str, response: Payload) -> tuple[Status, str | None]:
    """Return the status and the error of a call of a tool of that kind."""
    if error := response.get("error"):
        return "error", response["error"].text("message") or as_text(error)
    if kind == "shell":
        content = response.text("llmContent") or ""
        opening = content[:200].removeprefix("<untrusted_context>\n").partition("\n")[0]
        if opening.startswith("Command was cancelled"):
            return "interrupted", opening
        if opening.startswith("Command was automatically cancelled"):
            return "error", opening
        found = re.search(_TRAILER, content[-1000:])
        # The same words may be the last that a successful command printed.
        if found and not (response.text("returnDisplay") or "").rstrip().endswith("\n" + found[1]):
            return "error", found[1]
    if kind == "agent":
        ended = re.search(_ENDED, as_text(response.get("llmContent")))
        if ended and ended[1] != "GOAL":
            return "interrupted" if ended[1] == "ABORTED" else "error", ended[0]
    return "ok", None
