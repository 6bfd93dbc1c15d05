"""Which hook events an agent's version supports, and the warnings about those that it lacks."""

from collections.abc import Collection, Iterator

from observers.hosts import Host
from observers.install.programs import Concern, is_at_least, version_numbers

#: The hook events that an installation of format 1 or 2 lacks, by host.
ADDED_IN_FORMAT_3 = {
    "claude-code": ("Elicitation", "ElicitationResult"),
    "opencode": ("session.status",),
    "pi": ("session_tree", "ui_prompt_start", "ui_prompt_end"),
}


def required(host: Host) -> list[str]:
    """Return the hook events that we install whatever the agent's version."""
    agent = host.settings
    optional = agent.later_hooks if agent.on_unknown_hook else {}
    return [event for event in host.subscribed if event not in optional]


def to_install(host: Host, version: str | None, hooked: Collection[str]) -> list[str]:
    """Return the hook events to install, given those that have our hook now.

    With no version, add no name that the agent may not know, and remove none that it may need.
    """
    chosen = set(required(host))
    for event, later in host.settings.later_hooks.items():
        known = is_at_least(version, later.since) if version else event in hooked
        if known:
            chosen.add(event)
    return [event for event in host.subscribed if event in chosen]


def concerns(
    host: Host, version: str | None, hooked: Collection[str], install: str
) -> Iterator[Concern]:
    """Compare the events that have our hook with the version. `install` is the command to run."""
    agent, always = host.settings, required(host)
    later = list(agent.later_hooks)
    optional = [event for event in later if event not in always]
    present = [event for event in optional if event in hooked]
    absent = [event for event in optional if event in host.subscribed and event not in hooked]
    if version is None:
        yield from _without_version(host, present, absent, install)
        return

    too_new = [e for e in later if not is_at_least(version, agent.later_hooks[e].since)]
    rejected = [event for event in present if event in too_new]
    available = [event for event in absent if event not in too_new]
    lacking = [event for event in too_new if event in host.subscribed]
    title = f"{host.title} {version}"
    if rejected:
        message = f"{title} does not know our hooks for {', '.join(rejected)}"
        yield Concern(f"{message}, so it {agent.on_unknown_hook}", install, harmful=True)
    if available:
        message = f"{title} has hooks that are not installed, for {_describe(host, available)}"
        yield Concern(message, install)
    if lacking:
        fix = f"Upgrade it to {_first_with(host, lacking)} or later"
        fix += f", and run: {install}" if agent.on_unknown_hook else "."
        yield Concern(f"{title} has no hook for {_describe(host, lacking)}", fix)


def _without_version(
    host: Host, present: list[str], absent: list[str], install: str
) -> Iterator[Concern]:
    fix = f"Name the version that you use: {install} --agent-version X.Y.Z"
    if present:
        yield Concern(
            f"our hooks for {', '.join(present)} need {host.title} {_first_with(host, present)}: "
            f"an older one {host.settings.on_unknown_hook}",
            fix,
        )
    if absent:
        message = (
            f"without {host.title}'s version, we install no hook for {_describe(host, absent)}"
        )
        yield Concern(message, fix)


def _describe(host: Host, events: list[str]) -> str:
    later = host.settings.later_hooks
    return ", ".join(f"{later[event].reports} ({event})" for event in events)


def _first_with(host: Host, events: list[str]) -> str:
    """Return the first version that has all of these hooks."""
    return max((host.settings.later_hooks[event].since for event in events), key=version_numbers)
