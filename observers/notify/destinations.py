"""Saying where notifications would go."""

import os

from observers.config import NotifyConfig
from observers.notify.channels import channels


def describe_destinations(config: NotifyConfig) -> str:
    """Say in one sentence where the notifications of an agent started from this shell will go."""
    names = [channel.name for channel in channels(config, os.environ) if channel.address]
    if not names:
        return "Notifications will only be kept in the journal: see `[notify]` in config.toml."
    return f"Notifications will go to {' and '.join(names)}."
