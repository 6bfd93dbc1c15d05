"""Lenient reading of what a host wrote: a field that is absent or of another type is nothing."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec


def parse(data: bytes) -> Any:
    """Return JSON as data, or raise `ValueError`."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            # JavaScript cuts text in the middle of a character, which msgspec refuses.
            return json.loads(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


class Payload:
    """A JSON object from a host. Anything else reads as an empty one."""

    __slots__ = ("data",)

    def __init__(self, data: object) -> None:
        self.data: Mapping[str, Any] = data if isinstance(data, dict) else {}

    def __getitem__(self, key: str) -> "Payload":
        return Payload(self.data.get(key))

    def get(self, key: str) -> Any:
        return self.data.get(key)

    def text(self, key: str) -> str | None:
        value = self.data.get(key)
        return value if isinstance(value, str) else None

    def name(self, key: str) -> str | None:
        """Return an id or a name, which may be written as a number and is never empty."""
        value = self.data.get(key)
        return str(value) if type(value) is int else self.text(key) or None

    def count(self, key: str) -> int | None:
        value = self.data.get(key, "")
        return round(value) if type(value) in (int, float) and 0 <= value < 2**53 else None

    def amount(self, key: str) -> float | None:
        value = self.data.get(key, "")
        return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None

    def each(self, key: str) -> list["Payload"]:
        value = self.data.get(key)
        return [Payload(v) for v in value if isinstance(v, dict)] if isinstance(value, list) else []

    def mapping(self, key: str) -> dict[str, Any]:
        """Return an object, with any other value kept under "value"."""
        value = self.data.get(key)
        if isinstance(value, dict):
            return value
        return {} if value is None else {"value": value}

    def time(self, key: str) -> datetime | None:
        try:
            moment = datetime.fromisoformat(self.text(key) or "")
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            return None
