"""Where notifications go, and how each such channel last went wrong."""

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from observers.config import NotifyConfig
from observers.paths import Folders
from observers.util import files

NO_DESKTOP = "the session has no desktop (DBUS_SESSION_BUS_ADDRESS is not set)"


class Channel(Struct, frozen=True):
    kind: Literal["desktop", "service"]
    #: Safe to show, which a service's address is not: any part of it may be a token.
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
