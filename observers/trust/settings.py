"""The user's values for a skill's settings."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from observers.errors import ObserversError
from observers.manifests.metadata import conform, describe_kind, metadata_of
from observers.manifests.model import ENTRY_POINT, Skill
from observers.util.text import suggestion

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse(skill: Skill, pairs: Iterable[str]) -> dict[str, Any]:
    """Return the values of `KEY=VALUE` arguments, checked."""
    defaults = metadata_of(skill).settings
    return checked(skill, dict(_parse_pair(pair, defaults) for pair in pairs))


def checked(skill: Skill, values: Mapping[str, object]) -> dict[str, Any]:
    """Return `values` as the skill will get them. One that it cannot take is an error."""
    defaults = metadata_of(skill).settings
    file = skill.manifest.parent / ENTRY_POINT
    for key, value in values.items():
        if key not in defaults:
            declared = ", ".join(defaults) or "none"
            raise ObserversError(
                f"{skill.name} has no setting {key!r}.{suggestion(key, defaults)} "
                f"{file} declares: {declared}."
            )
        if conform(value, defaults[key]) is None:
            raise ObserversError(
                f"{key} cannot be {value!r}. Give {describe_kind(defaults[key])}, "
                f"like its default {defaults[key]!r} in {file}."
            )
    return {key: conform(value, defaults[key]) for key, value in values.items()}


def _parse_pair(pair: str, defaults: dict[str, Any]) -> tuple[str, object]:
    key, equals, text = pair.partition("=")
    if not equals:
        raise ObserversError(f"{pair!r} has no value. Write KEY=VALUE, with no space around `=`.")
    return key, _read(text, defaults.get(key, ""))


def _read(text: str, default: object) -> object:
    """Convert text to the type of `default`. Text that does not convert is returned as it is."""
    try:
        if isinstance(default, list):
            if text.lstrip().startswith("["):
                return msgspec.json.decode(text)
            items = filter(None, map(str.strip, text.split(",")))
            return [_read(item, default[0] if default else "") for item in items]
        if isinstance(default, bool):
            return _BOOLEANS[text.strip().lower()]
        return type(default)(text) if isinstance(default, int | float) else text
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError):
        return text
