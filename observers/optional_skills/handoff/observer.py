"""Keeps what an agent needs to carry on: for each project, notes of its latest sessions."""

from typing import Any

from observers import SkillContext, events

PROJECTS, SESSIONS, FILES, CHARS = 20, 4, 40, 1000
KEEP_SECONDS = 30 * 86_400


def observe(event: events.Event, skill: SkillContext) -> None:
    project = str(event.project)
    with skill.store.transaction():
        sessions = skill.store.get(project, [])
        empty: dict[str, Any]
        empty = {"session": event.session_id, "prompt": None, "files": [], "failed": None}
        notes = next((each for each in sessions if each["session"] == event.session_id), empty)
        if (changes := changes_for(event, notes)) is None:
            return
        others = [each for each in sessions if each is not notes]
        notes = {**notes, **changes, "updated": event.timestamp.isoformat(timespec="seconds")}
        skill.store.set(project, [notes, *others][:SESSIONS], keep=KEEP_SECONDS)
        if not sessions:
            by_age = sorted(skill.store, key=lambda key: skill.store[key][0]["updated"])
            for old in by_age[:-PROJECTS]:
                del skill.store[old]


def changes_for(event: events.Event, notes: dict[str, Any]) -> dict[str, Any] | None:
    match event:
        case events.BeforeCompaction() | events.SessionRestore():
            return {}  # This session is about to read its notes, so they go to the top.
        case events.BeforeConversationTurn(origin="user", prompt=str(prompt)):
            return {"prompt": prompt[:CHARS]}
        case events.AfterFileEdit():
            name = event.path.removeprefix(f"{event.project}/")
            return {"files": [*(file for file in notes["files"] if file != name), name][-FILES:]}
        case events.AfterToolExecution(command=str(whole)):
            command, failed = whole[:CHARS], notes["failed"]
            if event.status == "error":
                error = (event.output or event.error or "")[-CHARS:]
                return {"failed": {"command": command, "error": error, "passed_since": False}}
            if event.status == "ok" and failed and failed["command"] == command:
                return {"failed": {**failed, "passed_since": True}}
    return None
