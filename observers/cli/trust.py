import sys
from typing import Annotated

import typer
from msgspec.structs import replace

from observers.cli import needs, silence
from observers.cli.options import DirArgument, JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json, table, tell
from observers.errors import ObserversError
from observers.runtime.survey import Survey, survey
from observers.trust.approve import approve, diff, project_digest
from observers.trust.choices import grants_once_trusted, identity
from observers.util.text import count

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def command(
    folder: DirArgument = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    follow_edits: Annotated[
        bool, typer.Option("--follow-edits", help="For authors: trust future edits too.")
    ] = False,
    expect: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="For CI: trust only if this is what would run."),
    ] = None,
    show_list: Annotated[bool, typer.Option("--list", help="List your decisions.")] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Review what a project's skills would run, and let them."""
    if as_json and not show_list:
        raise typer.BadParameter("--json goes with --list. `observers list --json` has the digest.")
    if expect is not None and follow_edits:
        raise typer.BadParameter("--expect pins the code, and --follow-edits does not. Use one.")
    found = survey(find_project(folder or project), review=not show_list)
    for warning in found.warnings:
        tell(warning)
    if show_list:
        _list(found, as_json)
        return
    digest = review(found, follow_edits=follow_edits)
    if expect is not None and expect.strip().lower() != digest:
        raise ObserversError(f"The digest is {digest}, not {expect}. Nothing was trusted.")
    if not yes and expect is None:
        _ask(follow_edits)
    approve(found.project, found.project_skills, follow_edits=follow_edits)
    extent = ", future edits included" if follow_edits else ""
    say(f"Trusted {found.project.root}{extent}.", "green")


def review(found: Survey, *, follow_edits: bool = False) -> str:
    """Print what would run, with all code that is not yet approved, and return its digest."""
    skills = found.project_skills
    say(f"Project {found.project.root}", "bold")
    if not skills:
        say("No skill here declares `runtime_hooks` yet.")
    for status in (s for s in found.statuses if s.skill.scope == "project"):
        skill = status.skill
        if not skill.valid:
            say(f"  {silence.explain(status)}")
            continue
        code = f"runs {count(len(skill.sources), 'Python file')}" if skill.sources else "no code"
        say(f"  {skill.name} ({code}) in {skill.manifest.parent}")
        say(f"    sees {', '.join(skill.hook_names) or 'nothing'}")
        # A new approval takes the skill to be where its links lead today.
        today = skill if skill.package else replace(skill, known_as=None)
        known_as = identity(status.identity.root, today)
        granted = grants_once_trusted(found.store, known_as, follow_edits=follow_edits)
        if grants := silence.describe_grants(granted):
            say(f"    is allowed {grants}", "yellow")
        if unmet := needs.describe_unmet(skill, granted):
            say(f"    {unmet}", "yellow")
    for skill in skills:
        for line in diff(found.project, found.store, skill):
            say(line, _DIFF_COLOURS.get(line[:1]))
    digest = project_digest(found.project, skills)
    say(f"Digest {digest}")
    return digest


def _ask(follow_edits: bool) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise ObserversError(
            "There is no terminal to ask on, so nothing was trusted. "
            "Run `observers trust --yes`, or `--expect DIGEST` in CI."
        )
    extent = " and all future edits" if follow_edits else ""
    if not typer.confirm(f"Trust this project{extent}?", err=True):
        raise ObserversError("Nothing was trusted.")


def _list(found: Survey, as_json: bool) -> None:
    approvals = sorted(found.store.projects.items())
    if as_json:
        rows = [
            {"root": r, "trust": a.decision, "follow_edits": a.follow_edits} for r, a in approvals
        ]
        say_json({"projects": rows}, indent=2)
    elif approvals:
        table(
            ("TRUST", "PROJECT"),
            [
                ("trusted, edits too" if a.follow_edits else a.decision, root)
                for root, a in approvals
            ],
        )
    else:
        say("No project is trusted or denied.")
