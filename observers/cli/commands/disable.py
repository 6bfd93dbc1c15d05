from observers.cli.options import ProjectOption, SkillArgument, find_project
from observers.cli.output import say
from observers.runtime.survey import survey
from observers.trust.choices import disable
from observers.trust.store import update_store


def command(skill: SkillArgument, project: ProjectOption = None) -> None:
    """Stop one skill or plugin from observing, in any scope."""
    here = find_project(project)
    status = survey(here).find(skill)
    with update_store(here) as store:
        disable(store, status.identity)
    say(f"Disabled {status.skill.label}.")
