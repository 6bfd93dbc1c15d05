"""The error for an adapter whose framework is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Add the install command to a failed import, whether the framework is missing or too old."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs the {extra} extra ({error}). "
            f"Run: pip install 'skill-observers[{extra}]'",
            name=error.name,
        ) from error
