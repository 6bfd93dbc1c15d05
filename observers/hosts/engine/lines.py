"""The rows of a transcript, which may be compressed, damaged or still being written."""

import io
import json
import os
import stat
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

from observers.hosts.engine.facts import Cursor
from observers.hosts.engine.payload import parse

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Row = TypeVar("_Row")


def rows(cursor: Cursor, decoder: "msgspec.json.Decoder[_Row]") -> Iterator[_Row]:
    """Yield the rows after `cursor`, move it past them, and note in it what was unreadable."""
    for line in _lines(cursor):
        try:
            row = _decode(line, decoder)
        except (ValueError, RecursionError) as error:
            if not line.endswith(b"\n"):
                cursor.problem = "its last row is cut short"
                return
            if line.strip():
                _note(cursor, error)
            cursor.offset += len(line)
        else:
            cursor.offset += len(line)
            yield row


def part(cursor: Cursor, raw: msgspec.Raw, decoder: "msgspec.json.Decoder[_Row]") -> _Row | None:
    """Decode a part of a row, or note in `cursor` why that fails."""
    try:
        return _decode(raw, decoder)
    except (ValueError, RecursionError) as error:
        _note(cursor, error)
        return None


def _note(cursor: Cursor, error: Exception) -> None:
    cursor.problem = f"a row is damaged or of an unknown format ({str(error)[:100]})"


def _decode(line: bytes | msgspec.Raw, decoder: "msgspec.json.Decoder[_Row]") -> _Row:
    try:
        return decoder.decode(line)
    except msgspec.ValidationError:
        raise
    except ValueError:
        # JavaScript cuts text in the middle of a character, which msgspec refuses.
        mended = json.dumps(parse(bytes(line)), ensure_ascii=False).encode(errors="replace")
        return decoder.decode(mended)


def _lines(cursor: Cursor) -> Iterator[bytes]:
    try:
        status = os.stat(cursor.path)
        if not stat.S_ISREG(status.st_mode):
            cursor.problem = "it is not a regular file"
        elif cursor.path.endswith(".zst"):
            yield from _unpacked(cursor)
        elif status.st_size <= cursor.offset:
            # If it has shrunk it was rewritten, and we cannot tell which rows have been counted.
            cursor.offset = status.st_size
        else:
            with open(cursor.path, "rb", buffering=1 << 16) as file:
                file.seek(cursor.offset)
                yield from [file.read()] if cursor.path.endswith(".json") else file
    except (OSError, ValueError) as error:
        cursor.problem = f"it cannot be read ({getattr(error, 'strerror', None) or error})"


def _unpacked(cursor: Cursor) -> Iterator[bytes]:
    import zstandard

    try:
        with zstandard.open(cursor.path, "rb") as stream:
            stream.seek(cursor.offset)
            yield from io.BufferedReader(stream)
    except zstandard.ZstdError as error:
        cursor.problem = f"it cannot be decompressed ({error})"
    if not cursor.offset:
        cursor.problem = cursor.problem or "it is compressed and cut short"
