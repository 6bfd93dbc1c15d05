"""The file in which Claude Code's terminal says whether it is idle, busy or waiting."""

from datetime import UTC, datetime
from pathlib import Path

from observers.hosts.engine.host import OwnState
from observers.hosts.engine.obstacles import read_settings
from observers.hosts.engine.state import Session

#: What it waits for in a menu that the user has opened, such as `/model`.
_MENU = "dialog open"


def read(session: Session, pid: int) -> OwnState | None:
    # A transcript is FOLDER/projects/PROJECT/FILE.
    folders = Path(session.cursors[""].path).parents if "" in session.cursors else ()
    if len(folders) < 3:
        return None
    file = read_settings(folders[2] / f"sessions/{pid}.json")
    status, updated = file.text("status"), file.count("statusUpdatedAt")
    if file.get("sessionId") != session.session_id or not updated or updated > 10**14:
        return None
    since, reason = datetime.fromtimestamp(updated / 1000, UTC), file.text("waitingFor")
    if status == "waiting" and reason != _MENU:
        return OwnState("waiting", since, reason)
    # "shell" is idle with a command in the background.
    return OwnState("idle" if status in ("idle", "shell") else "busy", since)
