from observers.cli import silence
from observers.cli.options import ProjectOption, SkillArgument, find_project
from observers.cli.output import say, say_stderr
from observers.runtime.survey import survey
from observers.trust.choices import enable
from observers.trust.store import update_store


def command(skill: SkillArgument, project: ProjectOption = None) -> None:
    """Undo `disable`."""
    here = find_project(project)
    found = survey(here).find(skill)
    with update_store(here) as store:
        enable(store, found.identity)
    say(f"Enabled {found.skill.label}.")
    for status in survey(here).statuses:
        if status.skill.path == found.skill.path and status.state != "active":
            say_stderr(silence.explain(status))
