"""The output and the diff in Claude Code's results, which are the same in hooks and transcripts."""

import re
from typing import Any

from observers.hosts.engine import edits, outputs
from observers.hosts.engine.outputs import Output
from observers.hosts.engine.payload import Payload


def output(kind: str, result: Any, error: str | None) -> Output:
    fields = Payload(result)
    if kind == "shell" and error:
        failed = re.match(r"Exit code (-?\d{1,10})\n?", error)
        return Output(error[failed.end() :], int(failed[1])) if failed else Output(error)
    if kind == "shell":
        # It explains the code 1 of such programs as grep and diff, and calls that a success.
        code = 1 if fields.get("returnCodeInterpretation") else None
        return Output(outputs.text_of(result), code, bool(fields.get("backgroundTaskId")))
    if kind == "edit":  # Its result has the file's text, and no message.
        return Output(error)
    if kind == "read" and isinstance(result, str):
        return Output(outputs.without_line_numbers(result, "[\t\u2192]"))
    text = outputs.text_of(fields.get("file") or result)
    return Output(text or outputs.text_of(fields.get("filenames")) or error or text)


def diff(result: Payload) -> str | None:
    if result.get("type") == "create":
        return edits.between("", result.text("content"))
    if not isinstance(result.get("structuredPatch"), list):
        return edits.between(result.text("original_file"), result.text("updated_file"))
    # Its own hunks have spaces for tabs.
    before = result.text("originalFile") or ""
    old, new = result.text("oldString"), result.text("newString") or ""
    after = result.text("content")
    if old and old in before:
        after = before.replace(old, new, -1 if result.get("replaceAll") else 1)
    exact = edits.between(before, after) if before and after and "\t" in before + after else None
    return exact or edits.of_hunks(map(_hunk, result.each("structuredPatch")))


def _hunk(hunk: Payload) -> edits.Hunk:
    lines = hunk.get("lines")
    lines = [str(line) for line in lines] if isinstance(lines, list) else []
    return edits.Hunk(hunk.count("oldStart") or 0, hunk.count("newStart") or 0, lines)
