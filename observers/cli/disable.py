from observers.cli.options import ProjectOption, SkillArgument, find_project
from observers.cli.output import say
from observers.runtime.survey import survey
from observers.trust.store import update_store


def command(skill: SkillArgument, project: ProjectOption = None) -> None:
    """Stop one skill or plugin from observing, in any scope."""
    here = find_project(project)
    found = survey(here).find(skill).skill
    with update_store(here) as store:
        store.disabled = sorted({*store.disabled, found.location})
    say(f"Disabled {found.label}.")
