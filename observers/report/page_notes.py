"""The one line that sums up a row of the page's timeline."""

from typing import Any

from observers import events as e
from observers.events import Event
from observers.report.formats import brief
from observers.report.page_text import readable
from observers.spans.targets import target_in_words

# The fields that sum up an event which is not part of a span.
_EVENT_FIELDS = ("tool_name", "name", "model", "decision", "quality_score", "error", "reason")
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path", "dir_path")


def describe_span(kind: str, fields: dict[str, Any]) -> tuple[str, str]:
    """Return a span's name and its note, from the fields of its events."""
    if kind == "tool":
        return fields.get("tool_name", ""), ""
    if kind == "model":
        tokens = ((fields.get(f"{way}put_tokens"), way) for way in ("in", "out"))
        return fields.get("model", ""), ", ".join(f"{n:,} {way}" for n, way in tokens if n)
    if kind == "compaction":
        sizes = (f"{fields[key]:,}" for key in ("tokens_before", "tokens_after") if key in fields)
        return "Compaction", one_line(f"{fields.get('trigger', '')} {' to '.join(sizes)}")
    name = "Agent's turn" if fields.get("origin") == "agent" else "Turn"
    return fields.get("name", name), one_line(fields.get("prompt"))


def describe_event(event: Event, fields: dict[str, Any]) -> str:
    """Return the note of an event that is not part of a span."""
    if isinstance(event, e.AfterFileEdit):
        return ""
    return one_line(" · ".join(str(fields[key]) for key in _EVENT_FIELDS if key in fields))


def describe_target(event: Any) -> tuple[str, bool]:
    """Return what an event acts on, if anything, and whether that is a path, which stays whole."""
    if isinstance(event, e.AfterFileEdit):
        return readable(event.path), True
    if not hasattr(event, "arguments"):
        return "", False
    target = target_in_words(event.arguments, event.command, event.paths)
    is_path = target in (*event.paths, *map(event.arguments.get, _PATH_ARGUMENTS))
    return readable(target) if is_path else one_line(target), is_path


def one_line(text: object) -> str:
    return brief(readable(str(text or "")[:2000]), 200)
