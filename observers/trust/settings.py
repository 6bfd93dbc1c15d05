"""The user's values for a skill's settings."""

from collections.abc import Mapping
from typing import Any

from observers.errors import ObserversError
from observers.manifests.metadata import conform, describe_kind, metadata_of
from observers.manifests.model import ENTRY_POINT, Skill
from observers.util.text import suggestion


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
