from typing import Annotated, NamedTuple

import typer
from msgspec.structs import replace

from observers.cli import silence
from observers.cli.columns import print_table
from observers.cli.grants import (
    UNCONFINED_WARNING,
    as_flags,
    describe_unmet,
    in_plain_words,
    unenforced_warning,
)
from observers.cli.options import (
    DirArgument,
    JsonOption,
    ProjectOption,
    confirm,
    find_project,
    has_terminal,
)
from observers.cli.output import say, say_diff, say_json, say_stderr
from observers.errors import ObserversError
from observers.manifests.code import read_other_files
from observers.manifests.model import Skill
from observers.notify.notifier import clear_mark
from observers.runtime.confinement import with_refusals
from observers.runtime.survey import Survey, survey
from observers.trust import choices, copies, grant_pins
from observers.trust.approve import approve, diff, project_digest
from observers.trust.store import Grants
from observers.util.text import count, printable
from observers.worker.in_host import proof


class Reviewed(NamedTuple):
    """A skill of the project, as it would be once trusted."""

    skill: Skill
    known_as: choices.SkillIdentity
    grants: Grants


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
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Let the code shown run with your full rights.")
    ] = False,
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
        say_stderr(warning)
    if show_list:
        _list(found, as_json)
        return
    asks = not yes and expect is None
    reviewed = _reviewed(found, follow_edits)
    shortfall, offered = None, []
    if unconfined:
        offered = [each for each in reviewed if each.skill.sources]
    elif asks and has_terminal():
        shortfall, offered = _need_unconfined(found, reviewed)
    reviewed = [_with_other_files(each) if each in offered else each for each in reviewed]
    keys = [each.skill.key for each in offered]
    offered = [each for each in reviewed if each.skill.key in keys]
    _review(found, reviewed, offered)
    digest = project_digest(found.project, found.project_skills)
    say(f"Digest {digest}")
    if expect is not None and expect.strip().lower() != digest:
        raise ObserversError(f"The digest is {digest}, not {expect}. Nothing was trusted.")
    if expect is not None:
        _refuse_unseen_files(found, offered)
    if unconfined and offered:
        say(UNCONFINED_WARNING, "red")
    if asks:
        _ask(follow_edits, unconfined)
    if offered and not unconfined and not _offer_unconfined(offered, shortfall):
        offered = []
    approve(found.project, found.project_skills, follow_edits=follow_edits)
    # The digest does not cover a skill's other files, so `--expect` does not approve them.
    renewed = [r for r in reviewed if r.grants.exec and not r.grants.unconfined and not expect]
    _pin_grants(found, renewed, offered)
    extent = ", future edits included" if follow_edits else ""
    say(f"Trusted {found.project.root}{extent}.", "green")
    for status in with_refusals(survey(found.project, ["project"]))[0].statuses:
        if status.state in ("refused", "changed"):
            say_stderr(silence.explain(status))
        if status.state in ("active", "refused"):
            clear_mark(found.project.folders, status.skill, "changed")


def _reviewed(found: Survey, follow_edits: bool) -> list[Reviewed]:
    result = []
    for status in (s for s in found.statuses if s.skill.scope == "project" and s.skill.valid):
        skill = status.skill
        # A new approval identifies the skill by where its links lead today.
        today = skill if skill.package else replace(skill, known_as=None)
        known_as = choices.identity(status.identity.root, today)
        grants = choices.grants_once_trusted(found.store, known_as, follow_edits=follow_edits)
        each = Reviewed(skill, known_as, grants)
        result.append(_with_other_files(each) if grants.starts_programs else each)
    return result


def _with_other_files(reviewed: Reviewed) -> Reviewed:
    skill = read_other_files(reviewed.skill)
    if not skill.valid:
        raise ObserversError(f"{skill.first_error} Nothing was trusted.")
    return reviewed._replace(skill=skill)


def _need_unconfined(found: Survey, reviewed: list[Reviewed]) -> tuple[str | None, list[Reviewed]]:
    """Return what this system lacks, and the skills that run only with a new `--unconfined`."""
    held = (each for each in reviewed if each.grants.unconfined)
    changed = [r for r in held if grant_pins.why_changed(found.store, r.skill, r.known_as)]
    if others := [each for each in reviewed if proof.needs_confinement(each.skill, each.grants)]:
        shortfall = proof.shortfall(proof.probe(found.project), found.config.workers)
        if shortfall:
            return shortfall, changed + others
    return None, changed


def _review(found: Survey, reviewed: list[Reviewed], to_unconfine: list[Reviewed]) -> None:
    """Print what would run, with all code that is not yet approved."""
    project, store = found.project, found.store
    say(f"Project {project.root}", "bold")
    if not reviewed:
        say("No skill here declares `runtime_hooks` yet.")
    for status in found.statuses:
        if status.skill.scope == "project" and not status.skill.valid:
            say(f"  {silence.explain(status)}")
    for skill, _, grants in reviewed:
        code = f"runs {count(len(skill.sources), 'Python file')}" if skill.sources else "no code"
        say(f"  {skill.name} ({code}) in {skill.manifest.parent}")
        say(f"    sees {', '.join(skill.hook_names) or 'nothing'}")
        if grants.has_any:
            say(f"    is allowed {as_flags(grants)}", "yellow")
        for sentence in in_plain_words(skill, grants) if skill.sources else ():
            say(f"    {sentence}")
        if unmet := describe_unmet(skill, grants):
            say(f"    {unmet}", "yellow")
    has_limits = any(proof.needs_confinement(each.skill, each.grants) for each in reviewed)
    warning = unenforced_warning(found) if has_limits else None
    if warning:
        say(warning, "yellow")
    for each in (each for each in reviewed if each.skill.sources):
        changes = list(diff(project, store, each.skill))
        # Code that is trusted already may still be new to the grant.
        with_code = each in to_unconfine and not changes
        say_diff(changes)
        say_diff(grant_pins.diff(project, store, each.skill, each.known_as, with_code=with_code))


def _refuse_unseen_files(found: Survey, to_unconfine: list[Reviewed]) -> None:
    """The digest does not cover a skill's other files, which unconfined code may run."""
    for skill, known_as, _ in to_unconfine:
        if any(grant_pins.diff(found.project, found.store, skill, known_as, with_code=False)):
            raise ObserversError(
                f"The digest does not cover the files of {skill.name} that are not Python. Nothing "
                "was trusted. Review them with `observers trust --unconfined`."
            )


def _ask(follow_edits: bool, unconfined: bool) -> None:
    extent = " and all future edits" if follow_edits else ""
    extent += ", and run this code unconfined" if unconfined else ""
    instead = "nothing was trusted. Run `observers trust --yes`, or `--expect DIGEST` in CI."
    if not confirm(f"Trust this project{extent}?", instead):
        raise ObserversError("Nothing was trusted.")


def _offer_unconfined(reviewed: list[Reviewed], shortfall: str | None) -> bool:
    if shortfall:
        say(f"This code cannot run confined here, because {shortfall}.", "yellow")
    say(UNCONFINED_WARNING, "red")
    names = ", ".join(each.skill.name for each in reviewed)
    return confirm(f"Run the code shown of {printable(names)} unconfined?", "nothing was trusted.")


def _pin_grants(found: Survey, renewed: list[Reviewed], to_unconfine: list[Reviewed]) -> None:
    if not (renewed or to_unconfine):
        return
    with copies.update_pins(found.project) as store:
        for each in to_unconfine:
            choices.grant(store, each.known_as, Grants(unconfined=True))
        for skill, known_as, _ in (*renewed, *to_unconfine):
            follows = grant_pins.follows_edits(store, known_as)
            grant_pins.pin(found.project, store, skill, known_as, follow_edits=follows)


def _list(found: Survey, as_json: bool) -> None:
    approvals = sorted(found.store.projects.items())
    if as_json:
        rows = [
            {"root": r, "trust": a.decision, "follow_edits": a.follow_edits} for r, a in approvals
        ]
        say_json({"projects": rows}, indent=2)
    elif approvals:
        print_table(
            ("TRUST", "PROJECT"),
            [
                ("trusted, edits too" if a.follow_edits else a.decision, root)
                for root, a in approvals
            ],
        )
    else:
        say("No project is trusted or denied.")
