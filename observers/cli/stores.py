"""A skill's store, as `observers state` prints or erases it."""

import shlex

from observers.cli.output import say, say_json, tell
from observers.errors import ObserversError
from observers.manifests.state import state_dir
from observers.paths import Project, real
from observers.runtime.survey import survey
from observers.util.text import suggestion
from observers.worker.store import Store, erase


def show(here: Project, skill: str, key: str | None = None, *, clear: bool = False) -> None:
    status = survey(here).find(skill)
    label, folder = status.skill.label, state_dir(status.skill, here.folders)
    if real(folder) != folder:
        raise ObserversError(f"{folder} is a link, which could lead anywhere. Remove it.")
    if clear:
        erase(folder)
        say(f"Erased the store of {label}.")
        return
    if status.state != "active":
        tell(f"{label} is {status.state}, so its store may be out of date: {status.reason}")
    values = Store(lambda: folder, shlex.quote(skill)).copy()
    if key is not None and key not in values:
        raise ObserversError(
            f"{label} has stored nothing under {key!r}.{suggestion(key, values)} "
            f"To see all that it has, run: observers state {shlex.quote(skill)}"
        )
    say_json(values if key is None else values[key], indent=2)
