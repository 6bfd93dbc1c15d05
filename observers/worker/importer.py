"""Importing a skill's modules from the approved bytes, and never from its folder."""

import linecache
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import ModuleType


class Sources:
    """The finder and loader for one folder of a skill. No `.pyc` or later edit can get in."""

    def __init__(self, sources: dict[str, bytes], root: str, folder: str) -> None:
        self._sources = sources
        self._root = root
        self._folder = folder

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = os.path.join(self._folder, name.rpartition(".")[2])
        relative = os.path.relpath(stem, self._root)
        for ending in ("/__init__.py", ".py"):
            if relative + ending in self._sources:
                spec = ModuleSpec(name, self, origin=stem + ending)  # type: ignore[arg-type]
                spec.has_location = True
                if ending != ".py":
                    spec.submodule_search_locations = [stem]
                elif name == "observer":
                    spec.submodule_search_locations = [self._root]  # For `from . import helper`.
                return spec
        if any(path.startswith(relative + "/") for path in self._sources):
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = [stem]
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__file__)
        text = decode_source(self._sources[os.path.relpath(path, self._root)])
        linecache.cache[path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], path)
        exec(compile(text, path, "exec", dont_inherit=True), module.__dict__)


class _TopLevel:
    """Finds the skill's own top-level modules, as if its folder were on `sys.path`."""

    def __init__(self, sources: Sources, namespaces: bool) -> None:
        self._sources = sources
        self._namespaces = namespaces

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = self._sources.find_spec(name) if path is None else None
        return spec if spec and (spec.loader is None) == self._namespaces else None


def install(sources: dict[str, bytes], root: str) -> None:
    """Make `sources`, whose keys are paths below `root`, importable."""

    def path_hook(entry: str) -> Sources:
        folder = os.path.abspath(entry)
        for candidate in (folder, os.path.realpath(folder)):
            if f"{candidate}/".startswith(f"{root}/"):
                return Sources(sources, root, candidate)
        raise ImportError

    top = Sources(sources, root, root)
    sys.path_hooks.insert(0, path_hook)
    # As in Python's own search, a bare folder comes after the libraries and a module before.
    sys.meta_path.insert(-1, _TopLevel(top, namespaces=False))
    sys.meta_path.append(_TopLevel(top, namespaces=True))
