from observers.cli import silence
from observers.cli.options import ProjectOption, SkillArgument, find_project
from observers.cli.output import say, tell
from observers.runtime.survey import survey
from observers.trust.store import update_store


def command(skill: SkillArgument, project: ProjectOption = None) -> None:
    """Undo `disable`."""
    here = find_project(project)
    found = survey(here).find(skill).skill
    with update_store(here) as store:
        store.disabled = [location for location in store.disabled if location != found.location]
    say(f"Enabled {found.label}.")
    for status in survey(here).statuses:
        if status.skill.path == found.path and status.state != "active":
            tell(silence.explain(status))
