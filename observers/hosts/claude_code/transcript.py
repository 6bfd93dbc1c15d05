"""What Claude Code's transcripts hold."""

from observers.hosts.payload import Payload
from observers.hosts.state import Usage


def read_row(row: Payload) -> str | Usage | None:
    if row.get("type") != "assistant":
        return row.name("promptId")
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
        input_tokens=(usage.count("input_tokens") or 0) + read + written,
        output_tokens=usage.count("output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
