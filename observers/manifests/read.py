"""From a manifest's bytes to a skill, which has none of its code yet."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from observers.manifests.code import list_code
from observers.manifests.model import ENTRY_POINT, Kind, Manifest, Problem, Scope, Skill, as_name
from observers.paths import Project, bundled_skills, is_within, real

MANIFEST_NAMES: dict[str, Kind] = {"skill.md": "skill", "plugin.md": "plugin"}


class Parser:
    """Parses each distinct manifest once, and not at all if the `previous` parser has."""

    def __init__(self, previous: "Parser | None" = None) -> None:
        self._parsed: dict[tuple[bytes, bool], Manifest | None] = {}
        self._earlier = previous._parsed if previous else {}

    def parse(self, data: bytes, *, always: bool) -> Manifest | None:
        """`parse_manifest`, but a manifest without a name is left without one."""
        if not (always or may_declare(data)):
            return None
        key = hashlib.sha256(data).digest(), always
        if key in self._earlier:
            self._parsed[key] = self._earlier[key]
        elif key not in self._parsed:
            # Imported here, so that YAML is not loaded until some file needs it.
            from observers.manifests.parse import parse_manifest

            self._parsed[key] = parse_manifest(data, "", always=always)
        return self._parsed[key]


def may_declare(data: bytes) -> bool:
    """Rule out, without decoding it, a file that cannot mention `runtime_hooks`."""
    return b"\0" in data[:8] or (b"runtime" in (lower := data.lower()) and b"hook" in lower)


def make_skill(file: Path, manifest: Manifest, scope: Scope, project: Project) -> Skill:
    """Return the skill whose manifest is `file`.

    Whatever the scope it was found in, a skill that the project can rewrite is the project's.
    """
    kind = MANIFEST_NAMES[file.name.lower()]
    folder = real(file.parent)
    ours = scope != "project" and is_within(folder, bundled_skills())
    skill = Skill(
        name=manifest.name or as_name(file.parent.name),
        kind=kind,
        scope=scope,
        description=manifest.description,
        hooks=manifest.hooks,
        problems=tuple(_located(manifest, file, f"{kind.upper()}.md")),
        path=folder,
        manifest=file,
        has_code=bool(manifest.hooks) and os.path.lexists(folder / ENTRY_POINT),
        watched=(str(file), str(folder)),
        bundled=ours and scope == "system",
    )
    if scope == "project" or ours:
        return skill
    skill = list_code(skill)
    parts = (file, *(folder / name for name in skill.code_sizes))
    return replace(skill, scope="project") if any(map(project.owns, parts)) else skill


def _located(manifest: Manifest, path: Path, proper_name: str) -> Iterator[Problem]:
    for problem in manifest.problems:
        yield replace(problem, file=str(path))
    if path.name != proper_name:
        yield Problem(1, f"most agents read only {proper_name}. Rename it.", file=str(path))
