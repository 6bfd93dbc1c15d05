"""The `observers` logger, for errors that the library catches and does not raise."""


def warn(message: str) -> None:
    """Log `message`, which may hold anybody's text, as a warning."""
    import logging

    from observers.util.text import block

    logging.getLogger("observers").warning("%s", block(message))


class Once:
    """Warns of each distinct message once, for faults that would repeat on every event."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            warn(message)
