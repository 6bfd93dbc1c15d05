"""Copying what a daemon reads, and taking out of the copy what is not ours to publish."""

import json
import re
import socket
import sys
from pathlib import Path

from observers.daemon.sessions import LiveSessions
from observers.testing.recorded import PROJECT
from tests.hosts.sessions import HOME
from tests.support import ROOT

#: The types of row, and the keys, that hold an agent's own prompts and descriptions of tools.
PROMPT_ROWS = {"api-request-shape", "api-request-blob", "world_state", "system.message"}
PROMPT_ROWS |= {"model.model_call_success", "model.messages_snapshot", "hook.start"}
PROMPT_ROWS |= {"api-request-route", "tools-used"}
PROMPT_KEYS = {"base_instructions", "developer_instructions", "replacement_history", "rendered"}
PROMPT_KEYS |= {"hookInfos", "stack", "compressedHistory"}
#: All other attachments of Claude Code are reminders for the model.
KEPT_ATTACHMENTS = (None, "model_call", "queued_command")
#: Of a longer text only the start is kept, unless we parse it: a diff or a task's notification.
LONGEST_TEXT, KEPT_START = 330, 100


def copy_input_to(target):
    """In a daemon, write each payload to a file, after the rows that were saved before it."""
    translate, follow, copied = LiveSessions.translate, LiveSessions.follow, {}

    def new_rows(live):
        sessions = (each for state in live._hosts.values() for each in state.sessions.values())
        for session in sessions:
            for cursor in session.cursors.values():
                copied.setdefault(cursor.path, 0)
        for file in copied:
            lines = Path(file).read_text().split("\n")[:-1] if Path(file).is_file() else []
            yield from ({"file": file, "row": json.loads(line)} for line in lines[copied[file] :])
            copied[file] = len(lines)

    def append(lines):
        with open(target, "a") as stream:
            stream.writelines(json.dumps(line) + "\n" for line in lines)

    def copy_and_translate(live, file, fields, data):
        yield from translate(live, file, fields, data)
        hook = {
            "at": file.at.isoformat(),
            "event": fields.get("event"),
            "payload": json.loads(data),
        }
        append([*new_rows(live), hook])

    def copy_and_follow(live, at):
        yield from follow(live, at)
        append(new_rows(live))

    LiveSessions.translate, LiveSessions.follow = copy_and_translate, copy_and_follow


def publishable(text, home, project):
    """Return a copy with neutral paths and names, and without the agent's long texts."""
    neutral = {project: PROJECT, home: HOME, sys.prefix: "/opt/python", ROOT: "/opt/observers"}
    for path, other in neutral.items():
        text = text.replace(str(path)[1:], other[1:])
        # Agents name a folder of transcripts after the project's path.
        text = text.replace(re.sub(r"[\W_]", "-", str(path)), other.replace("/", "-"))
    text = text.replace(f'"{socket.gethostname()}"', '"laptop"')
    lines = (line for line in map(json.loads, text.splitlines()) if not is_prompt(line))
    return "".join(json.dumps(shortened(line), separators=(",", ":")) + "\n" for line in lines)


def is_prompt(line):
    row = line.get("row", {})
    return (
        row.get("type") in PROMPT_ROWS
        or row.get("attachment", {}).get("type") not in KEPT_ATTACHMENTS
        or row.get("payload", {}).get("role") == "developer"
    )


def shortened(value):
    if isinstance(value, dict):
        # Gemini CLI saves a tool's description with each call.
        dropped = PROMPT_KEYS | ({"description"} if "displayName" in value else set())
        return {key: shortened(item) for key, item in value.items() if key not in dropped}
    if isinstance(value, list):
        return [shortened(item) for item in value]
    if not isinstance(value, str) or len(value) <= LONGEST_TEXT or "\n@@ " in value:
        return value
    if value.startswith("<task-notification>"):
        return re.sub(r"<note>.*</note>\n", "", value)
    return f"{value[:KEPT_START]} [left out]"
