"""How Gemini CLI is connected."""

from observers.hosts.setup import Settings

SETTINGS = Settings(
    folder=".gemini",
    variable="GEMINI_CLI_HOME",
    below_variable=".gemini",
    file="settings.json",
    comments=True,
    per_second=1000,
    next_step="Start a new Gemini CLI session. It runs hooks only in folders that it trusts.",
)
