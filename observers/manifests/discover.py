"""Walking the skill folders of each scope."""

import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from observers.manifests.code import SKIPPED_FOLDERS
from observers.manifests.model import SCOPES, Problem, Scope, Skill
from observers.manifests.read import MANIFEST_NAMES, Parser, make_skill
from observers.manifests.state import is_state_dir
from observers.paths import HOME_SKILL_FOLDERS, PROJECT_SKILL_FOLDERS, Project, bundled_skills
from observers.util import files

MAX_LEVELS = 6
MAX_FOLDERS = 20_000
MAX_MANIFEST_BYTES = 16 << 20
MAX_SCOPE_BYTES = 128 << 20


def skill_folders(scope: Scope, project: Project) -> list[Path]:
    """Return the folders of a scope, in order of precedence."""
    folders = project.folders
    if scope == "system":
        return [bundled_skills(), folders.site / "skills", folders.site / "plugins"]
    if scope == "user":
        shared = [folders.home / name for name in HOME_SKILL_FOLDERS]
        return [folders.config / "skills", folders.config / "plugins", *shared]
    return [] if project.is_home else [project.root / name for name in PROJECT_SKILL_FOLDERS]


class Discovery:
    """The skills and plugins found so far, and a warning for each place that was not searched.

    One real folder is visited once, which also ends link cycles. No skill's code is read.
    """

    def __init__(
        self, project: Project, parser: Parser | None = None, *, every_skill: bool = False
    ) -> None:
        self.project = project
        self._parser = parser or Parser()
        #: Whether skills that declare no events are wanted too.
        self._every = every_skill
        self.skills: list[Skill] = []
        self.warnings: list[str] = []
        self._visited: set[str] = set()
        self._room, self._bytes = MAX_FOLDERS, MAX_SCOPE_BYTES

    def search_scopes(self, scopes: Iterable[Scope] = SCOPES) -> None:
        for scope in (scope for scope in SCOPES if scope in scopes):
            self._room, self._bytes = MAX_FOLDERS, MAX_SCOPE_BYTES
            for folder in skill_folders(scope, self.project):
                if os.path.lexists(folder):
                    self._walk(str(folder), scope, level=0)

    def search(self, folder: Path, scope: Scope, *, always: bool = False) -> None:
        """Search a folder that was asked for by name, and may itself be a skill or a plugin."""
        self._room, self._bytes = MAX_FOLDERS, MAX_SCOPE_BYTES
        self._walk(str(folder), scope, level=1, always=always)

    def _walk(self, top: str, scope: Scope, level: int, always: bool = False) -> None:
        pending = deque([(top, os.path.realpath(top), level)])
        while pending and self._room >= 0 and self._bytes >= 0:
            folder, canonical, level = pending.popleft()
            if canonical in self._visited:
                continue
            if level > MAX_LEVELS:
                self._warn(folder, f"it is past the limit of {MAX_LEVELS} levels")
                continue
            self._visited.add(canonical)
            self._room -= 1
            if self._room < 0:
                self._warn(
                    folder, f"the {scope} scope is past its limit of {MAX_FOLDERS:,} folders"
                )
                return
            try:
                names = os.listdir(folder)
            except OSError as error:
                self._warn(folder, error.strerror)
                continue
            manifests = {n.lower(): n for n in sorted(names)[::-1] if n.lower() in MANIFEST_NAMES}
            if is_state_dir(canonical, self.project.folders):
                if manifests:
                    cause = "it is named as a skill's state folder. If it is yours, rename it"
                    self._warn(folder, cause)
                continue
            for name in manifests.values():
                self._read(f"{folder}/{name}", scope, level, always)
            if not manifests or level == 0:
                pending += self._subfolders(folder, canonical, level + 1)

    def _subfolders(self, folder: str, canonical: str, level: int) -> list[tuple[str, str, int]]:
        found = []
        try:
            for entry in os.scandir(folder):
                if entry.name in SKIPPED_FOLDERS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    found.append((entry.path, f"{canonical}/{entry.name}", level))
                elif entry.is_symlink() and os.path.isdir(entry):
                    found.append((entry.path, os.path.realpath(entry), level))
        except OSError as error:
            self._warn(folder, error.strerror)
        return sorted(found)

    def _read(self, file: str, scope: Scope, level: int, always: bool) -> None:
        try:
            data = files.read_regular(file, MAX_MANIFEST_BYTES)
        except OSError as error:
            self._warn(file, error.strerror)
            data = b""
        self._bytes -= len(data)
        if self._bytes < 0:
            limit = f"{MAX_SCOPE_BYTES >> 20} MiB of manifests"
            self._warn(file, f"the {scope} scope is past its limit of {limit}")
        elif file[-9:].lower() == "plugin.md" and level:
            self._read_plugin(file, data, scope, level, always)
        elif manifest := self._parser.parse(data, always=self._every):
            skill = make_skill(Path(file), manifest, scope, self.project)
            if level == 0:
                stray = Problem(1, "a manifest needs a folder of its own here.", "error", file)
                skill = replace(skill, problems=(*skill.problems, stray))
            self.skills.append(skill)

    def _read_plugin(self, file: str, data: bytes, scope: Scope, level: int, always: bool) -> None:
        """Add a plugin and its skills, unless none of them declares anything."""
        first = len(self.skills)
        inner = os.path.join(os.path.dirname(file), "skills")
        if os.path.isdir(inner):
            self._walk(inner, scope, level + 1)
        held = self.skills[first:]
        if manifest := self._parser.parse(data, always=always or bool(held)):
            plugin = make_skill(Path(file), manifest, scope, self.project)
            self.skills[first:] = [plugin, *(replace(s, plugin=plugin.path) for s in held)]

    def _warn(self, path: str, cause: str | None) -> None:
        self.warnings.append(f"{path} was not searched for skills: {cause}.")
