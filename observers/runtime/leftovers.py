"""What is still kept for skills that are gone: grants, packages, settings and stores."""

import os
from pathlib import Path
from typing import NamedTuple

from observers.errors import ObserversError
from observers.manifests.discover import skill_folders
from observers.manifests.model import SCOPES
from observers.manifests.state import state_owners
from observers.paths import real
from observers.runtime.survey import NoSuchSkill, SkillStatus, Survey
from observers.worker.store import FILE as STORE_FILE

_IN_PLUGIN = "plugin:"
_MANIFESTS = ("SKILL.md", "skill.md", "PLUGIN.md", "plugin.md")


class Leftover(NamedTuple):
    #: Where the skill was. Commands take this as its name too.
    location: str
    #: What the user called it, if that is known.
    selector: str | None
    has_grants: bool
    #: Its state folder, if that holds a store.
    state_dir: Path | None

    @property
    def names(self) -> set[str]:
        """What the user may type to mean it."""
        plugin, _, inside = self.location.partition(_IN_PLUGIN)[2].partition("/")
        own = {os.path.basename(inside or self.location)}
        scopes: tuple[str, ...] = SCOPES
        if self.selector:
            scope, _, name = self.selector.partition(":")
            own, scopes = own | {name, name.rpartition("/")[2]}, (scope,)
        plugins = {plugin, plugin.partition("@")[0]} - {""}
        names = own | {f"{each}/{name}" for each in plugins for name in own}
        return {self.location, *names, *(f"{scope}:{name}" for scope in scopes for name in names)}


def leftovers(found: Survey) -> list[Leftover]:
    """Return the leftovers of the user's skills, this project's, and those of deleted projects."""
    store, project = found.store, found.project
    folders = [real(folder) for scope in SCOPES for folder in skill_folders(scope, project)]
    owners = state_owners(project.folders, folders)
    stores = {key: each for key, each in owners.items() if (each.folder / STORE_FILE).exists()}
    granted = {*store.grants, *(key for key, values in store.settings.items() if values)}
    present = {key for status in found.statuses for key in status.identity.switches}
    result = []
    for key in sorted({*granted, *stores} - present):
        if _is_gone(key, project.root, folders):
            pin, owner = store.grant_pins.get(key), owners.get(key)
            selector = (pin and pin.selector) or (owner and owner.selector) or None
            state_dir = stores[key].folder if key in stores else None
            result.append(Leftover(key, selector, key in granted, state_dir))
    return result


def find_skill_or_leftover(found: Survey, selector: str) -> SkillStatus | Leftover:
    """Like `Survey.find`, but the name or the folder may be that of a skill that is gone."""
    try:
        return found.find(selector)
    except NoSuchSkill:
        path = "" if "\0" in selector else str(real(selector))
        gone = [each for each in leftovers(found) if {selector, path} & each.names]
        if not gone:
            raise
    if len(gone) > 1:
        listed = "".join(f"\n  {each.location}" for each in gone)
        raise ObserversError(f"{selector!r} fits several skills that are gone. Name one:{listed}")
    return gone[0]


def _is_gone(location: str, root: Path, searched: list[Path]) -> bool:
    """Return whether a skill that the survey did not find is gone, and not just somewhere else."""
    if not os.path.isabs(location):
        return location.startswith(_IN_PLUGIN)
    project, in_plugin, _ = location.partition(f"/{_IN_PLUGIN}")
    if in_plugin:
        return project == str(root) or not os.path.isdir(project)
    has_manifest = any(os.path.exists(f"{location}/{name}") for name in _MANIFESTS)
    # With its manifest in a folder that was searched, it has stopped declaring events.
    return not has_manifest or Path(location).parent in searched
