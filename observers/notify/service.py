"""Sending a notification to a chat, push or mail service, through Apprise."""

import logging
import re
import shlex
import sys
from typing import TYPE_CHECKING

from observers.errors import ObserversError

if TYPE_CHECKING:
    from apprise import Apprise

# Services find mentions and links in plain text too, each in its own way. An invisible space
# goes inside whatever could begin one: @all, <!here>, #room, https://, [a](b) and example.com.
_LIVE = re.compile(r"(?<=[@<#])(?=\S)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d_])")


def connect(url: str) -> "Apprise":
    """Return a client of the service, or say why there can be none. Uses no network."""
    try:
        from apprise import Apprise
    except ImportError:
        install = f"{shlex.quote(sys.executable)} -m pip install 'skill-observers[notify]'"
        raise ObserversError(f"it needs Apprise. Run: {install}") from None
    client = Apprise()
    if not client.add(url):
        raise ObserversError("Apprise does not understand it")
    return client


def send(url: str, title: str, text: str) -> None:
    client = connect(url)
    from apprise import LogCapture, NotifyFormat

    with LogCapture(level=logging.WARNING, fmt="%(message)s") as said:  # type: ignore[no-untyped-call]
        if not client.notify(_inert(text), _inert(title), body_format=NotifyFormat.TEXT):
            raise ObserversError(said.getvalue().partition("\n")[0] or "the service refused it")


def _inert(text: str) -> str:
    return _LIVE.sub("\N{ZERO WIDTH SPACE}", text)
