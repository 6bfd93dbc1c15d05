"""Finding, by reading a skill's code, the imports that would fail in its worker."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import PurePath

from observers.manifests.compile_cost import too_costly_file
from observers.manifests.metadata import metadata_of, package_name
from observers.manifests.model import ENTRY_POINT, Problem, Skill
from observers.util import python

_GUARDS = ("ImportError", "ModuleNotFoundError", "TYPE_CHECKING", "version_info", "platform")


def check_imports(skill: Skill) -> list[Problem]:
    """Return each import, in `observer.py` or what it imports, that nothing provides."""
    if too_costly_file(skill) is not None:
        return []  # `check_code` reports it.
    own = {PurePath(part).stem for name in skill.sources for part in PurePath(name).parts}
    known = {*sys.stdlib_module_names, *own, "observers", ""}
    foreign: dict[str, tuple[str, int]] = {}
    reached = [ENTRY_POINT] if ENTRY_POINT in skill.sources else []
    unreached = _files_by_module(skill)
    for file in reached:
        for parts, line in _imports(skill.sources[file]):
            top = parts[0]
            if top in own or not top:
                reached += [name for part in parts for name in unreached.pop(part, ())]
            if top not in known:
                foreign.setdefault(top, (file, line))
    declared = {_plain(package_name(each) or "") for each in metadata_of(skill).dependencies}
    # A package may have another name than its module, as PyYAML has, and so be any of them.
    if declared - set(map(_plain, foreign)):
        return []
    libraries = python.libraries()
    return [
        Problem(line, _explain(top), file=str(skill.manifest.parent / file))
        for top, (file, line) in foreign.items()
        if _plain(top) not in declared and not PathFinder.find_spec(top, libraries)
    ]


def _explain(module: str) -> str:
    return (
        f"{module} is imported, but is neither installed nor declared. Name its package in a "
        f'`# /// script` block in {ENTRY_POINT}: dependencies = ["{_plain(module)}"]'
    )


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _files_by_module(skill: Skill) -> dict[str, list[str]]:
    """Return the skill's other files, by the part of an import that may run them."""
    found: dict[str, list[str]] = {}
    for name in skill.sources:
        path = PurePath(name)
        module = path.parent.name if path.stem == "__init__" else path.stem
        if name != ENTRY_POINT:
            found.setdefault(module, []).append(name)
    return found


def _imports(source: bytes) -> Iterator[tuple[list[str], int]]:
    """Yield the names in each import and its line, but for those that the code can do without.

    The first name is the top-level module, which is "" in a relative import.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in pending:
        if isinstance(node, ast.Import):
            yield from ((alias.name.split("."), node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            yield [*base.split("."), *(alias.name for alias in node.names)], node.lineno
        elif not _is_optional(node):
            pending += (
                each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)
            )


def _is_optional(node: ast.AST) -> bool:
    """Say whether a statement is ready for an import to fail, or runs only in some places."""
    guards: list[ast.AST] = []
    if isinstance(node, ast.Try):
        guards = [handler.type for handler in node.handlers if handler.type]
    elif isinstance(node, ast.With):
        guards = list(node.items)
    elif isinstance(node, ast.If):
        guards = [node.test]
    parts = (part for guard in guards for part in ast.walk(guard))
    return any(getattr(part, "id", getattr(part, "attr", None)) in _GUARDS for part in parts)
