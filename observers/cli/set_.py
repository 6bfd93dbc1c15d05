import json
from typing import Annotated, Any

import msgspec
import typer

from observers.cli import silence
from observers.cli.options import JsonOption, ProjectOption, SkillArgument, find_project
from observers.cli.output import say, say_json, table, tell
from observers.errors import ObserversError
from observers.manifests.metadata import conform, describe_kind, in_force, metadata_of
from observers.runtime.survey import survey
from observers.trust import choices
from observers.trust.settings import checked
from observers.trust.store import update_store

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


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
        tell(warning)
    status = found.find(skill)
    if status.state == "invalid":
        raise ObserversError(silence.explain(status))
    defaults = metadata_of(status.skill).settings
    chosen = choices.settings_of(found.store, status.identity)
    if pairs or unset:
        new = checked(status.skill, dict(_parse(pair, defaults) for pair in pairs or ()))
        checked(status.skill, {key: defaults.get(key) for key in unset or () if key not in chosen})
        with update_store(found.project) as store:
            held = choices.settings_of(store, status.identity)
            chosen = {key: value for key, value in held.items() if key not in (unset or ())} | new
            choices.set_settings(store, status.identity, chosen)
    for key, value in chosen.items():
        if key not in defaults or conform(value, defaults[key]) is None:
            takes = f"now takes {describe_kind(defaults[key])}" if key in defaults else "is gone"
            tell(f"Your {key}={_shown(value)} is not used: the setting {takes}. Use --unset {key}")
    values = in_force(defaults, chosen)
    if as_json:
        say_json(values, indent=2)
    elif values:
        rows = [(key, _shown(value), _shown(defaults[key])) for key, value in values.items()]
        table(("SETTING", "VALUE", "DEFAULT"), rows)
    else:
        say(f"{status.skill.label} has no settings.")


def _parse(pair: str, defaults: dict[str, Any]) -> tuple[str, object]:
    key, equals, text = pair.partition("=")
    if not equals:
        raise ObserversError(f"{pair!r} has no value. Write KEY=VALUE, with no space around `=`.")
    return key, _read(text, defaults.get(key, ""))


def _read(text: str, default: object) -> object:
    """Read text as the kind of thing that `default` is. What is no such thing stays text."""
    try:
        if isinstance(default, list):
            if text.lstrip().startswith("["):
                return msgspec.json.decode(text)
            items = filter(None, map(str.strip, text.split(",")))
            return [_read(item, default[0] if default else "") for item in items]
        if isinstance(default, bool):
            return _TRUTHS[text.strip().lower()]
        return type(default)(text) if isinstance(default, int | float) else text
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError):
        return text


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
