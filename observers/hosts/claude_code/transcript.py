"""What Claude Code's transcripts hold."""

from collections.abc import Iterable, Iterator

from observers.hosts.payload import Payload
from observers.hosts.state import Cursor, Usage
from observers.hosts.transcript import Fact, rows


def facts(lines: Iterable[bytes], cursor: Cursor) -> Iterator[Fact]:
    for row in rows(lines):
        if row.get("type") != "assistant":
            cursor.turn_id = row.name("promptId") or cursor.turn_id
        elif usage := _usage(row, cursor.turn_id):
            yield row.time("timestamp"), usage


def _usage(row: Payload, turn_id: str | None) -> Usage | None:
    message, usage = row["message"], row["message"]["usage"]
    request, model = message.name("id"), message.name("model")
    # An error is shown to the user as a message that no model wrote.
    if not request or not usage.data or model == "<synthetic>":
        return None
    read = usage.count("cache_read_input_tokens") or 0
    written = usage.count("cache_creation_input_tokens") or 0
    return Usage(
        call_id=request,
        model=model,
        turn_id=turn_id,
        input_tokens=(usage.count("input_tokens") or 0) + read + written,
        output_tokens=usage.count("output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
