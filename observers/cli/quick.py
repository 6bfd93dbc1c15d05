"""The commands that prompts, status bars and agents run again and again, in their plain forms.

Loading typer takes longer than they do. Any other form, and so every usage error, is left to it.
"""

from collections.abc import Sequence


def run(arguments: Sequence[str]) -> bool:
    """Run the command if it is one of those, and say whether it was."""
    words = [word for word in arguments if not word.startswith("-")]
    flags = {word for word in arguments if word.startswith("-")}
    if words == ["status"] == arguments[:1] and flags <= {"--json", "--all"}:
        from observers.cli import sessions

        sessions.show(sessions.board(ended="--all" in flags), as_json="--json" in flags)
        return True
    return False
