"""Adapters for Python agent frameworks: `pydantic_ai`, `langchain` and `openai_agents`.

Each is a module of its own, and needs the extra of the same name.
"""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add the install command to a failed import, whether the framework is missing or too old."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs the {extra} extra ({error}). "
            f"Run: pip install 'skill-observers[{extra}]'",
            name=error.name,
        ) from error
