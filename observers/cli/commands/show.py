from observers.errors import ObserversError


def command() -> None:
    """Print a session's conversation, and the command that resumes it."""
    raise ObserversError("This command is not built yet.")
