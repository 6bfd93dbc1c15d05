"""What a live session's transcript alone says."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class Unhooked(Struct):
    """Something of which no hook tells. One of the host's `row_handlers` translates it."""

    event: str
    fields: dict[str, Any] = {}
    at: datetime | None = None
    agent_id: str | None = None
