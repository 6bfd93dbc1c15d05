"""For commands whose other steps must go on when one fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from observers.errors import ObserversError


@contextmanager
def collect_errors(errors: list[str]) -> Iterator[None]:
    """Add an error to `errors`, so that one failed step does not stop the others."""
    try:
        yield
    except ObserversError as error:
        errors.append(str(error))
    except OSError as error:
        errors.append(f"{error.filename or 'A file'} cannot be changed: {error.strerror}.")
