from pathlib import Path
from typing import Annotated

import typer

from observers import events
from observers.cli.connecting import DryRunOption, HostArgument, install_command, parse_host, show
from observers.cli.options import find_project
from observers.cli.output import say
from observers.errors import ObserversError
from observers.hooks.shell import ShellHook, read_shell_hooks
from observers.install import hook_names, programs
from observers.install.connect import install, installed_file
from observers.paths import Project
from observers.runtime.survey import survey


def command(
    host: HostArgument,
    gate: Annotated[
        bool, typer.Option("--gate", help="Let your `before_tool_use` shell hooks deny tool calls.")
    ] = False,
    dry_run: DryRunOption = False,
    no_shell: Annotated[
        bool, typer.Option("--no-shell", help="Use the slower Python hook, as with no /bin/sh.")
    ] = False,
    agent_version: Annotated[
        str | None,
        typer.Option(
            metavar="X.Y.Z",
            help="Install the hooks that this version knows. By default, that on your PATH.",
        ),
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Only to list this project's skills. Nothing is installed into it.",
        ),
    ] = None,
) -> None:
    """Have a coding agent send its events to your observers, in all of your projects."""
    chosen, here = parse_host(host), find_project(project)
    if agent_version is None:
        version = programs.find_version(chosen, here)
    else:
        version = _stated_version(agent_version)
    about_version = programs.version_concern(chosen, version)
    if about_version and about_version.harmful:
        advice = f"Nothing was changed. {about_version.fix}"
        if installed_file(chosen, here.folders):
            advice += f" Until then, take our hooks out with: observers uninstall {chosen.name}"
        raise ObserversError(f"{about_version.message}. {advice}")
    change = install(
        chosen, here, version=version.number, gate=gate, shell=not no_shell, dry_run=dry_run
    )
    if change.before == change.after:
        say(f"Already installed for {chosen.title}, in {change.path}. Nothing changed.")
    else:
        show(change, dry_run, f"Installed for {chosen.title}, in {change.path}.")
    if project is not None:
        say(f"That is for all of your projects. Nothing is installed into {here.root}.")
    _say_what_runs(here, gate)
    if change.lifts_gate:
        say("\nWithout --gate, your shell hooks can no longer deny its tool calls.", "yellow")
    for concern in filter(None, (about_version, programs.location_concern(here))):
        say(f"\nWarning: {concern.message}. {concern.fix}", "yellow")
    again = install_command(chosen, gate=gate)
    for concern in hook_names.concerns(chosen, version.number, change.hooked, again):
        say(f"\nNote: {concern.message}. {concern.fix}", "yellow")
    if not dry_run:
        say(f"\nNext: {chosen.settings.next_step}", "bold")
        say("Then watch with `observers log --follow`. If it stays silent, run `observers doctor`.")
        if chosen.reader and chosen.reader.find:
            say("To bring in the sessions that it has already kept, run `observers import`.")


def _stated_version(text: str) -> programs.AgentVersion:
    number = programs.version_in(text.removeprefix("v"))
    if number is None:
        raise typer.BadParameter(f"--agent-version takes a version like 2.1.193, not {text!r:.40}.")
    return programs.AgentVersion(number, "from --agent-version")


def _say_what_runs(project: Project, gate: bool) -> None:
    active = [s.skill for s in survey(project).statuses if s.state == "active"]
    if coded := [skill for skill in active if skill.sources and not skill.bundled]:
        say("\nThe code of these skills will run on its events (`observers disable` stops one):")
        for skill in coded:
            say(f"  {skill.label}  {skill.path}")
    else:
        say("\nNone of your skills has code that will run.")
    hooks = [hook for hook in read_shell_hooks(project) if isinstance(hook, ShellHook)]
    if hooks:
        say(f"These shell hooks will run: {', '.join(hook.name for hook in hooks)}")
    if gate and all(hook.kind is not events.BeforeToolExecution for hook in hooks):
        say("The gate has no `before_tool_use` hook to run yet. Run: observers hooks new", "yellow")
