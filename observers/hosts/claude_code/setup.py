"""How Claude Code is connected."""

from observers.hosts.setup import Settings

SETTINGS = Settings(
    folder=".claude",
    variable="CLAUDE_CONFIG_DIR",
    file="settings.json",
    next_step="Start a new Claude Code session. It runs hooks once you trust the folder in it.",
)
