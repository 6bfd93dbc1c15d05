"""Gemini CLI's extensions. A project can neither install nor enable one."""

import re
from collections.abc import Iterator
from pathlib import Path

from observers.hosts.engine.plugins import DamagedPluginFile, Plugin, Plugins, Search, path_in

_MANIFEST = "gemini-extension.json"
_ENABLEMENT = "extension-enablement.json"


def _find(search: Search) -> Iterator[Plugin]:
    extensions = search.folder / "extensions"
    folders = search.subfolders(extensions)
    enablement = search.read(extensions, _ENABLEMENT)
    for folder in folders:
        with search.step():
            root = extensions / folder
            install = search.read(root, ".gemini-extension-install.json")
            if install.text("type") == "link":
                root = path_in(root, install.text("source")) or root
            manifest = search.read(root, _MANIFEST)
            if name := manifest.text("name"):
                rules = enablement[name].get("overrides") or []
                if not (isinstance(rules, list) and all(isinstance(r, str) for r in rules)):
                    raise DamagedPluginFile(
                        extensions / _ENABLEMENT, "`overrides` is not a list of paths"
                    )
                if not re.fullmatch(r"[\w.-]{1,200}", name):
                    raise DamagedPluginFile(root / _MANIFEST, "`name` is not an extension's name")
                enabled = any(_is_enabled(rules, working) for working in search.working)
                yield Plugin(name, root, manifest.text("version"), "user" if enabled else None)


def _is_enabled(rules: list[str], working: Path) -> bool:
    """The last rule that matches wins. `!` disables, and a final `*` takes in subfolders."""
    here = working.as_posix().rstrip("/") + "/"
    for rule in reversed(rules):
        folder = rule.removeprefix("!").removesuffix("*").rstrip("/") + "/"
        if here == folder or (rule.endswith("*") and here.startswith(folder)):
            return not rule.startswith("!")
    return True


PLUGINS = Plugins(_find, ("extensions",), _MANIFEST)
