"""Who works, on which machine and on which branch. No program is run to find out."""

from contextlib import suppress

from observers.util.git import branch as branch
from observers.util.values import as_text


def user() -> str | None:
    import getpass

    with suppress(KeyError, OSError):
        return as_text(getpass.getuser())
    return None


def machine() -> str | None:
    import platform

    return as_text(platform.node()) or None
