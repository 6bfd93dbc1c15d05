"""Importing a skill's modules from the approved bytes, and never from its folder."""

import linecache
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader, SourcelessFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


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
        exec(self.compile(str(module.__file__)), module.__dict__)

    def compile(self, path: str) -> CodeType:
        source = self._sources.get(os.path.relpath(path, self._root))
        if source is None:
            raise _not_approved(path)
        text = decode_source(source)
        linecache.cache[path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], path)
        return compile(text, path, "exec", dont_inherit=True)

    # For pkgutil and importlib.resources. Data files are read from the folder as it is now.

    def iter_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        for name in sorted(self._sources):
            path = Path(self._root, name)
            if path.name == "__init__.py" and str(path.parent.parent) == self._folder:
                yield prefix + path.parent.name, True
            elif path.name != "__init__.py" and str(path.parent) == self._folder:
                yield prefix + path.stem, False

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_resource_reader(self, name: str) -> object:
        return SourceFileLoader(name, str(sys.modules[name].__file__)).get_resource_reader(None)


class _Closed:
    """The finder for a folder of the project, whose code nobody has reviewed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, target: ModuleType | None = None) -> None:
        stem = os.path.join(self._folder, name.rpartition(".")[2])
        for path in filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py")):
            raise _not_approved(path)


def _not_approved(path: str) -> ImportError:
    return ImportError(f"{path} is not the skill's own code. Move or link it into its folder.")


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


def install(sources: dict[str, bytes], root: str, project: str) -> None:
    """Make `sources`, whose keys are paths below `root`, importable, and the project's code not."""
    _leave_off_path(project)
    libraries = [*map(os.path.realpath, sys.path), os.path.realpath(f"{__file__}/../..")]
    top = Sources(sources, root, root)

    def own(path: str) -> str | None:
        spellings = (os.path.abspath(path), os.path.realpath(path))
        return next((spelling for spelling in spellings if _below(spelling, root)), None)

    def unreviewed(path: str) -> bool:
        path = os.path.realpath(path)
        return _below(path, project) and not any(_below(path, folder) for folder in libraries)

    def path_hook(entry: str) -> Sources | _Closed:
        if folder := own(entry):
            return Sources(sources, root, folder)
        if unreviewed(entry):
            return _Closed(entry)
        raise ImportError

    def guarded(get_code: Callable[[Any, str], CodeType]) -> Callable[[Any, str], CodeType]:
        def by_path(loader: Any, name: str) -> CodeType:
            if path := own(loader.path):
                return top.compile(path)
            if unreviewed(loader.path):
                raise _not_approved(loader.path)
            return get_code(loader, name)

        return by_path

    sys.path_hooks.insert(0, path_hook)
    # As in Python's own search, a bare folder comes after the libraries and a module before.
    sys.meta_path.insert(-1, _TopLevel(top, namespaces=False))
    sys.meta_path.append(_TopLevel(top, namespaces=True))
    # `spec_from_file_location` goes past every finder.
    loader: Any
    for loader in (SourceFileLoader, SourcelessFileLoader):
        loader.get_code = guarded(loader.get_code)


def _below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _leave_off_path(project: str) -> None:
    """Undo an editable install of the project. A virtual environment inside it may stay."""
    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    for entry in list(sys.path):
        folder = os.path.realpath(entry)
        installed = folder.endswith("-packages") or any(_below(folder, p) for p in prefixes)
        if project != "/" and _below(folder, project) and not installed:
            sys.path.remove(entry)
