"""Sending a notification to a chat, push or mail service, through Apprise."""

import logging
import re
from typing import TYPE_CHECKING

from observers.errors import ObserversError

if TYPE_CHECKING:
    from apprise import Apprise

# Services find mentions and links in plain text too, each in its own way. An invisible space
# goes inside whatever could begin one: @all, <!here>, #room, https://, [a](b) and example.com.
_MENTION_OR_LINK = re.compile(r"(?<=[@<#])(?=\S)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d_])")


def client_for(url: str) -> "Apprise":
    """Return a client for the service, or raise `ObserversError`. Uses no network."""
    from apprise import Apprise

    client = Apprise()
    if not client.add(url):
        raise ObserversError("Apprise does not understand it")
    return client


def send(url: str, title: str, text: str) -> None:
    from apprise import LogCapture, NotifyFormat

    client = client_for(url)
    with LogCapture(level=logging.WARNING, fmt="%(message)s") as said:  # type: ignore[no-untyped-call]
        if not client.notify(
            _break_links(text), _break_links(title), body_format=NotifyFormat.TEXT
        ):
            raise ObserversError(said.getvalue().partition("\n")[0] or "the service refused it")


def _break_links(text: str) -> str:
    return _MENTION_OR_LINK.sub("\N{ZERO WIDTH SPACE}", text)
