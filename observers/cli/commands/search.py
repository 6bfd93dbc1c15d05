from observers.errors import ObserversError


def command() -> None:
    """Find past sessions by their prompts, answers, commands and changed files."""
    raise ObserversError("This command is not built yet.")
