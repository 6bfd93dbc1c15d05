"""Qwen Code's transcript, whose telemetry rows have every request, a sub-agent's included."""

from collections.abc import Iterator

import msgspec

from observers.hosts.engine import background, lines
from observers.hosts.engine import facts as f
from observers.hosts.engine.facts import Cursor, Fact, Outcome, Unhooked, Usage
from observers.hosts.engine.payload import Payload

_ROW = msgspec.json.Decoder()
#: A turn's id is its session's, this, and a number.
_SEPARATOR = "########"


def facts(cursor: Cursor) -> Iterator[Fact]:
    for row in map(Payload, lines.rows(cursor, _ROW)):
        about = row["systemPayload"]["uiEvent"]
        cursor.at, cursor.agent_id = row.time("timestamp") or cursor.at, about.name("subagent_id")
        kind, turn_id = about.get("event.name"), about.name("prompt_id")
        if kind == "qwen-code.api_response":
            usage = _usage(about, row.name("uuid"))
            # A turn that it gives itself borrows the id of the user's next.
            usage.turn_id = None if "own" in cursor.memory else usage.turn_id
            yield usage
        elif row.get("subtype") == "chat_compression":
            info = row["systemPayload"]["info"]
            before, after = info.count("originalTokenCount"), info.count("newTokenCount")
            yield f.Compacted(tokens_before=before, tokens_after=after)
        elif row.get("type") == "user":
            yield from _user(row, cursor)
        elif kind == "qwen-code.api_error" and turn_id:
            cursor.memory["failed"] = turn_id
            yield Outcome(turn_id, "error", about.text("error_message"))
        elif row.get("type") == "assistant":
            window = row.count("contextWindowSize")
            yield Unhooked("model", {"model": row.name("model"), "window": window})
            if failed := cursor.memory.pop("failed", None):
                yield Outcome(failed, "unknown")  # It tried again, and was answered.


def _user(row: Payload, cursor: Cursor) -> Iterator[Fact]:
    """Yield what goes to the model with no hook."""
    text = "".join(part.text("text") or "" for part in row["message"].each("parts"))
    if row.get("subtype") == "mid_turn_user_message":
        yield f.Message(row["systemPayload"].text("displayText") or text)
    elif row.get("subtype") in ("notification", "cron"):
        yield from (f.TaskEnded(*ended) for ended in background.ended_in(text))
        cursor.memory["own"] = True
        yield f.OwnPrompt(row.name("uuid") or "", None, task_id=background.notified_task(text))
    else:
        cursor.memory.pop("own", None)


def _usage(about: Payload, row_id: str | None) -> Usage:
    read, written = about.count("input_token_count"), about.count("output_token_count")
    total = about.count("total_token_count")
    if read is not None and total:
        # With some providers only the total includes thinking, which is billed as output.
        written = max(written or 0, total - read)
    # Its row can be written after we have ended its turn. A side request's id has another form.
    turn_id = about.name("prompt_id") or ""
    return Usage(
        turn_id=turn_id if turn_id.rpartition(_SEPARATOR)[2].isdigit() else None,
        call_id=row_id or about.name("response_id") or "",
        model=about.name("model"),
        duration_ms=about.count("duration_ms"),
        response=about.text("response_text"),
        input_tokens=read,
        output_tokens=written,
        cache_read_tokens=about.count("cached_content_token_count"),
    )
