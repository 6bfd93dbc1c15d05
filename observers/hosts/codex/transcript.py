"""What Codex's transcripts hold."""

from collections.abc import Iterable, Iterator

from observers.events import Status
from observers.hosts.payload import Payload
from observers.hosts.state import Cursor, Outcome, Usage
from observers.hosts.transcript import Fact, rows

_STATUS: dict[str, Status] = {"completed": "ok", "failed": "error", "declined": "denied"}


def facts(lines: Iterable[bytes], cursor: Cursor) -> Iterator[Fact]:
    for row in rows(lines):
        if found := _fact(row):
            yield row.time("timestamp"), found


def _fact(row: Payload) -> Usage | Outcome | None:
    body = row["payload"]
    if row.get("type") == "token_usage_record":
        usage = body["usage"]
        return Usage(
            call_id=body.name("response_id") or f"{body.get('turn_id')}@{row.get('timestamp')}",
            model=body.name("model"),
            turn_id=body.name("turn_id"),
            input_tokens=usage.count("input_tokens"),
            output_tokens=usage.count("output_tokens"),
            cache_read_tokens=usage.count("cached_input_tokens"),
            cache_write_tokens=usage.count("cache_write_input_tokens"),
        )
    item = body["item"]
    if body.get("type") == "item_completed" and (call_id := item.name("id")):
        if code := item.get("exit_code"):
            status: Status = "denied" if item.get("status") == "declined" else "error"
            return Outcome(call_id, status, f"Exit code {code}")
        if known := _STATUS.get(item.text("status") or ""):
            error = item.text("stderr") or item["error"].text("message")
            return Outcome(call_id, known, None if known == "ok" else error)
    if (output := body.text("output") or "").startswith("apply_patch verification failed"):
        return Outcome(body.name("call_id") or "", "error", output)
    if body.get("type") == "task_complete" and body["error"].data:
        return Outcome(body.name("turn_id") or "", "error", body["error"].text("message"))
    return None
