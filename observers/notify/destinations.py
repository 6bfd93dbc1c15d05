"""Saying where notifications would go."""

from observers.config import NotifyConfig
from observers.notify.channels import Channel, channels, own_display
from observers.util.text import count


def describe_destinations(config: NotifyConfig) -> str:
    """Say in one sentence where the notifications of an agent started from this shell will go."""
    found = [
        each for each in channels(config, own_display()) if not (each.absence or each.optional)
    ]
    places = [_describe(each) for each in found if each.kind != "service"]
    if config.urls:
        places.append(f"the {count(len(set(config.urls)), 'service')} in `notify.urls`")
    if places:
        return f"Notifications will go to {', and to '.join(places)}."
    if not config.desktop and not config.terminal:
        return "Notifications will reach only the journal, as `[notify]` turns every channel off."
    return (
        "Notifications will reach only the journal from this shell, which has no desktop or "
        "terminal for them: `[notify] urls` in config.toml can send them to a chat or a phone."
    )


def _describe(channel: Channel) -> str:
    if channel.kind == "desktop":
        return "your desktop"
    if channel.terminal and channel.terminal.tmux:
        return "tmux's status line"
    return "the agent's terminal, as a bell and a terminal notification"
