"""Notification channels: listing them, sending to them, and keeping each one's last failure."""

import hashlib
import html
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from observers.config import NotifyConfig
from observers.errors import ObserversError
from observers.paths import Folders
from observers.util import files

if TYPE_CHECKING:
    from apprise import Apprise

NO_DESKTOP = "the session has no desktop (DBUS_SESSION_BUS_ADDRESS is not set)"

_DBUS_SERVICE = "org.freedesktop.Notifications"
# The text is an argument of the script, and never a part of it.
_APPLESCRIPT = """\
on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""

# Services find mentions and links in plain text too, each in its own way. An invisible space
# goes inside whatever could begin one: @all, <!here>, #room, https://, [a](b) and example.com.
_MENTION_OR_LINK = re.compile(r"(?<=[@<#])(?=\S)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d_])")


class Channel(Struct, frozen=True):
    kind: Literal["desktop", "service"]
    #: Safe to show, unlike a service's address, any part of which may be a token.
    name: str
    #: An Apprise URL, a D-Bus address or the path of `osascript`. Empty if there is no desktop.
    address: str


class Fault(Struct, frozen=True):
    cause: str
    at: datetime
    #: Notifications that did not arrive since the last that did.
    lost: int
    version: Literal[1] = 1


def channels(config: NotifyConfig, session: Mapping[str, str]) -> list[Channel]:
    """Return the user's channels. `session` holds the variables of the agent's session."""
    desktop = [Channel("desktop", "the desktop", _desktop_of(session))] if config.desktop else []
    urls = enumerate(dict.fromkeys(config.urls), 1)
    return desktop + [Channel("service", f"URL {n} of `notify.urls`", url) for n, url in urls]


def _desktop_of(session: Mapping[str, str]) -> str:
    if sys.platform == "darwin":
        return shutil.which("osascript", path=session.get("PATH", "")) or ""
    if address := session.get("DBUS_SESSION_BUS_ADDRESS"):
        return address
    bus = os.path.join(session.get("XDG_RUNTIME_DIR", ""), "bus")
    return f"unix:path={quote(bus)}" if os.path.isabs(bus) and os.path.exists(bus) else ""


def fault_file(channel: Channel, folders: Folders) -> Path:
    """Return the file that holds a channel's last fault, until it next works."""
    digest = hashlib.sha256(os.fsencode(channel.address)).hexdigest()[:16]
    name = digest if channel.kind == "service" else channel.kind
    return folders.state / "notify" / f"{name}.json"


def read_fault(file: Path) -> Fault | None:
    try:
        return msgspec.json.decode(files.read_regular(file, 1 << 16), type=Fault)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def note_failure(file: Path, cause: str, lost: int) -> None:
    earlier = read_fault(file)
    fault = Fault(cause, datetime.now(UTC), lost + (earlier.lost if earlier else 0))
    with suppress(OSError):
        files.write_atomic(file, msgspec.json.encode(fault), sync=False)


def note_success(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


def send_to_desktop(address: str, title: str, text: str) -> None:
    if sys.platform == "darwin":
        subprocess.run([address, "-e", _APPLESCRIPT, "--", title, text], check=True, timeout=10)
    else:
        _send_over_dbus(address, title, text)


def _send_over_dbus(address: str, title: str, text: str) -> None:
    from jeepney import DBusAddress, DBusErrorResponse, new_method_call
    from jeepney.io.blocking import open_dbus_connection
    from jeepney.wrappers import unwrap_msg

    service = DBusAddress("/org/freedesktop/Notifications", _DBUS_SERVICE, _DBUS_SERVICE)
    with closing(open_dbus_connection(address, auth_timeout=10)) as bus:
        try:
            [can] = unwrap_msg(bus.send_and_get_reply(new_method_call(service, "GetCapabilities")))
            # A title is never markup. A service without markup would show the escapes.
            body = html.escape(text, quote=False) if "body-markup" in can else text
            fields = ("observers", 0, "", title, body, list[str](), dict[str, object](), -1)
            call = new_method_call(service, "Notify", "susssasa{sv}i", fields)
            unwrap_msg(bus.send_and_get_reply(call))
        except DBusErrorResponse as error:
            raise ObserversError(f"no notification service took it ({error.name})") from None


def service_client(url: str) -> "Apprise":
    """Return a client for the service, or raise `ObserversError`. Uses no network."""
    try:
        from apprise import Apprise
    except ImportError:
        install = f"{shlex.quote(sys.executable)} -m pip install 'skill-observers[notify]'"
        raise ObserversError(f"it needs Apprise. Run: {install}") from None
    client = Apprise()
    if not client.add(url):
        raise ObserversError("Apprise does not understand it")
    return client


def send_to_service(url: str, title: str, text: str) -> None:
    client = service_client(url)
    from apprise import LogCapture, NotifyFormat

    with LogCapture(level=logging.WARNING, fmt="%(message)s") as said:  # type: ignore[no-untyped-call]
        if not client.notify(
            _break_links(text), _break_links(title), body_format=NotifyFormat.TEXT
        ):
            raise ObserversError(said.getvalue().partition("\n")[0] or "the service refused it")


def _break_links(text: str) -> str:
    return _MENTION_OR_LINK.sub("\N{ZERO WIDTH SPACE}", text)
