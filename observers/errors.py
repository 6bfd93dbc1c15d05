"""The error that separates a user's mistake from a bug of ours."""

from typing import Any


class ObserversError(Exception):
    """Something that the user can put right. The message names the cause and the fix."""


class Denied(Exception):
    """A host hook refused the operation. `reason` is what the hook said."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def describe(error: BaseException) -> str:
    """Return an exception's message, or its type's name if it has no usable one."""
    try:
        return str(error) or type(error).__name__
    except Exception:
        return type(error).__name__


def format_traceback(error: BaseException) -> str:
    """Return an exception as Python would print it."""
    import traceback

    return "".join(traceback.format_exception(error))


def error_fields(error: BaseException) -> dict[str, Any]:
    """Return an exception as the fields of an error event, or the data of a `failure` record."""
    return {
        "error": describe(error),
        "error_type": type(error).__name__,
        "traceback": format_traceback(error),
    }
