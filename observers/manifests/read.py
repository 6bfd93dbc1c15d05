"""Reading one skill's folder: its manifest, and every byte of its code."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from observers.manifests.model import ENTRY_POINT, Kind, Manifest, Problem, Scope, Skill
from observers.paths import Project, bundled_skills, is_within, real
from observers.util import files

MANIFEST_NAMES: dict[str, Kind] = {"skill.md": "skill", "plugin.md": "plugin"}
SKIPPED_FOLDERS = frozenset({".git", "node_modules", "__pycache__"})
MAX_MANIFEST_BYTES = 16 << 20
MAX_CODE_BYTES = 16 << 20
MAX_CODE_FOLDERS = 2000


def may_declare(data: bytes) -> bool:
    """Rule out, without decoding it, a file that cannot mention `runtime_hooks`."""
    return b"\0" in data[:8] or (b"runtime" in (lower := data.lower()) and b"hook" in lower)


def read_skill(
    file: str, data: bytes, scope: Scope, project: Project, *, always: bool = False
) -> Skill | None:
    """Return the skill whose manifest is `file` and holds `data`, unless it declares nothing.

    Whatever the scope it was found in, a skill that the project can rewrite is the project's.
    """
    # Imported here, so that YAML is not loaded until some file needs it.
    from observers.manifests.parse import parse_manifest

    manifest_path = Path(file)
    manifest = parse_manifest(data, manifest_path.parent.name, always=always)
    if manifest is None:
        return None
    kind = MANIFEST_NAMES[manifest_path.name.lower()]
    folder = real(manifest_path.parent)
    problems = list(_located(manifest, manifest_path, f"{kind.upper()}.md"))
    sources: dict[str, bytes] = {}
    watched = [file, str(folder)]
    try:
        if manifest.hooks and os.path.lexists(folder / ENTRY_POINT):
            names, subfolders = _code_tree(folder)
            watched += [f"{folder}/{name}" for name in names + subfolders]
            sources = _read_code(folder, names)
    except OSError as error:
        message = f"its code cannot be read: {error.strerror}."
        problems.append(Problem(1, message, "error", str(error.filename or folder)))
    bundled = is_within(folder, bundled_skills())
    if scope != "project" and not bundled:
        parts = (manifest_path, *(folder / name for name in sources))
        scope = "project" if any(map(project.owns, parts)) else scope
    return Skill(
        name=manifest.name,
        kind=kind,
        scope=scope,
        description=manifest.description,
        hooks=manifest.hooks,
        problems=tuple(problems),
        path=folder,
        manifest=manifest_path,
        sources=sources,
        watched=tuple(watched),
        bundled=bundled and scope == "system",
    )


def _located(manifest: Manifest, path: Path, proper_name: str) -> Iterator[Problem]:
    for problem in manifest.problems:
        yield replace(problem, file=str(path))
    if path.name != proper_name:
        yield Problem(1, f"most agents read only {proper_name}. Rename it.", file=str(path))


def _code_tree(folder: Path) -> tuple[list[str], list[str]]:
    """Return the relative paths of the `.py` files and folders below `folder`, through links too.

    Virtual environments are left out. The worker imports nothing that is not on this list.
    """
    found = []
    pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(folder),))]
    for prefix, ancestors in pending:
        if len(pending) > MAX_CODE_FOLDERS:
            raise OSError(0, f"it has more than the limit of {MAX_CODE_FOLDERS:,} folders")
        try:
            entries = list(os.scandir(folder / prefix))
        except PermissionError:
            continue
        if prefix and any(entry.name == "pyvenv.cfg" for entry in entries):
            continue
        for entry in entries:
            if not os.path.isdir(entry):
                # An editor's lock file is a dangling link, such as `.#observer.py`.
                if entry.name.endswith(".py") and not entry.name.startswith(".#"):
                    found.append(prefix + entry.name)
            elif entry.name not in SKIPPED_FOLDERS:
                target = os.path.realpath(entry)
                if not any(is_within(Path(seen), Path(target)) for seen in ancestors):
                    pending.append((f"{prefix}{entry.name}/", (*ancestors, target)))
    return sorted(found), [prefix for prefix, _ in pending]


def _read_code(folder: Path, names: list[str]) -> dict[str, bytes]:
    sources = {}
    room = MAX_CODE_BYTES
    for name in names:
        # A worker is handed these bytes, so a link must not bring it a key that it cannot read.
        if real(folder / name).suffix != ".py" or name.encode(errors="ignore").decode() != name:
            raise OSError(0, "it is not a Python file, or its name is not UTF-8", folder / name)
        sources[name] = files.read_regular(folder / name, room + 1)
        room -= len(sources[name])
        if room < 0:
            raise OSError(0, f"it is past the limit of {MAX_CODE_BYTES >> 20} MiB")
    if ENTRY_POINT not in sources:
        raise OSError(0, "it is not a file", folder / ENTRY_POINT)
    return sources
