"""What a shell hook reads: the event's JSON, and the keys that OpenClacky's scripts expect."""

from pathlib import Path
from typing import Any

import msgspec

from observers import events
from observers.events import Event
from observers.hooks.file import ShellHook
from observers.util.values import as_text


def payload(event: Event, hook: ShellHook, project: Path) -> bytes:
    """Return one line of JSON for `event`, under the name that the user's file has for it."""
    data = event.to_dict()
    data["project"] = data["project"] or as_text(str(project))
    data |= _openclacky(event, data)
    if hook.rewrite:
        data |= {
            "hook_event_name": "PreToolUse",
            "cwd": data["project"],
            "permission_mode": "default",
            "tool_input": data["arguments"],
        }
    return msgspec.json.encode({**data, "event": hook.event}) + b"\n"


def _openclacky(event: Event, data: dict[str, Any]) -> dict[str, Any]:
    match event:
        case events.BeforeToolExecution() | events.AfterToolExecution() | events.ToolError():
            tool = {"id": data["call_id"], "type": "function", "name": data["tool_name"]}
            return {"tool": {**tool, "arguments": msgspec.json.encode(data["arguments"]).decode()}}
        case events.BeforeConversationTurn():
            return {"user_input": data["prompt"]}
        case events.AfterConversationTurn():
            milliseconds = data["duration_ms"]
            timed = isinstance(milliseconds, int | float)
            result = {
                "status": "success" if data["status"] == "ok" else data["status"],
                "session_id": data["session_id"],
                "iterations": data["iterations"],
                "duration_seconds": milliseconds / 1000 if timed else None,
                "error": data["error"],
                # We do not know these, and a script that indexes them must not crash.
                "total_cost_usd": None,
                "cost_source": None,
                "cache_stats": {},
                "history": [],
            }
            return {"result": result}
        case events.SessionRollback():
            return {"info": {"reason": data["reason"], "rolled_back_message_index": None}}
    return {}
