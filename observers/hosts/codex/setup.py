"""How Codex is connected."""

from observers.hosts.setup import Settings

SETTINGS = Settings(
    folder=".codex",
    variable="CODEX_HOME",
    file="hooks.json",
    next_step="Start `codex` and approve the new hooks when it asks, or under /hooks. "
    "Until then Codex skips them without a word.",
    after_removal="Codex asks you to approve again any hook of yours that stood after ours.",
)
