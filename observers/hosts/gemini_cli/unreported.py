"""What Gemini CLI does with no word to its hooks, as far as its settings show."""

from collections.abc import Iterator
from pathlib import Path

from observers.hosts.engine.obstacles import read_settings
from observers.hosts.engine.payload import Envelope, Payload


def is_routed(said: Envelope, options: list[str] | None) -> bool:
    """Say whether the user chose no model, so that a request of its own picks one."""
    if options is None or {"-m", "--model"} & set(options):
        return False
    chosen = (settings["model"].text("name") for settings in _settings(said))
    return next(filter(None, chosen), "auto").startswith("auto")


def may_be_overruled(said: Envelope) -> bool:
    """Say whether the end of a turn has another hook beside ours."""
    groups = (group for each in _settings(said) for group in each["hooks"].each("AfterAgent"))
    return len({hook.text("command") for group in groups for hook in group.each("hooks")}) > 1


def _settings(said: Envelope) -> Iterator[Payload]:
    """Yield the project's settings, then the user's."""
    project = [Path(said.cwd, ".gemini")] if said.cwd else []
    # A transcript is FOLDER/tmp/PROJECT/chats/FILE, and the user's settings are in that folder.
    for folder in (*project, *Path(said.transcript or "").parents[3:4]):
        yield read_settings(folder / "settings.json")
