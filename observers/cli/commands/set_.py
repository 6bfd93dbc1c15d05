import json
from typing import Annotated

import typer

from observers.cli import silence
from observers.cli.columns import print_table
from observers.cli.options import JsonOption, ProjectOption, SkillArgument, find_project
from observers.cli.output import say, say_json, say_stderr
from observers.errors import ObserversError
from observers.manifests.metadata import conform, describe_kind, in_force, metadata_of
from observers.runtime.survey import survey
from observers.trust import choices
from observers.trust.settings import checked, parse
from observers.trust.store import update_store


def command(
    skill: SkillArgument,
    pairs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE...]", help='A list is `a,b` or `["a", "b"]`.'),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Back to the default. Repeatable.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a skill's settings. With no value, show them."""
    found = survey(find_project(project), review=True)
    for warning in found.warnings:
        say_stderr(warning)
    status = found.find(skill)
    if status.state == "invalid":
        raise ObserversError(silence.explain(status))
    defaults = metadata_of(status.skill).settings
    chosen = choices.settings_of(found.store, status.identity)
    if pairs or unset:
        new = parse(status.skill, pairs or ())
        checked(status.skill, {key: defaults.get(key) for key in unset or () if key not in chosen})
        with update_store(found.project) as store:
            held = choices.settings_of(store, status.identity)
            chosen = {key: value for key, value in held.items() if key not in (unset or ())} | new
            choices.set_settings(store, status.identity, chosen)
    for key, value in chosen.items():
        if key not in defaults or conform(value, defaults[key]) is None:
            takes = f"now takes {describe_kind(defaults[key])}" if key in defaults else "is gone"
            say_stderr(
                f"Your {key}={_shown(value)} is not used: the setting {takes}. Use --unset {key}"
            )
    values = in_force(defaults, chosen)
    if as_json:
        say_json(values, indent=2)
    elif values:
        rows = [(key, _shown(value), _shown(defaults[key])) for key, value in values.items()]
        print_table(("SETTING", "VALUE", "DEFAULT"), rows)
    else:
        say(f"{status.skill.label} has no settings.")


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
