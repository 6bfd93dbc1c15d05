"""Codex's plugins: `config.toml` enables them, and the newest folder in the cache is loaded."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from observers.hosts.engine.payload import Payload
from observers.hosts.engine.plugins import Plugin, Plugins, Search, inner_paths, is_id

_CONFIG = "config.toml"


def _find(search: Search) -> Iterator[Plugin]:
    own = search.table(search.folder, _CONFIG, "plugins")
    # A project's settings can add to the user's, but take nothing away.
    chosen: dict[str, Literal["user"] | Path | None] = dict.fromkeys(own.data)
    for place, table in search.in_projects(f".codex/{_CONFIG}", "plugins"):
        chosen |= dict.fromkeys(_enabled(table), place)
    if search.read(search.folder, _CONFIG)["features"].get("plugins") is not False:
        chosen |= dict.fromkeys(_enabled(own), "user")
    for plugin_id in filter(is_id, chosen):
        name, _, market = plugin_id.partition("@")
        cache = search.folder / "plugins/cache" / market / name
        with search.step():
            if versions := [v for v in search.subfolders(cache) if not v.startswith(".")]:
                root = cache / max(versions, key=_rank)
                manifest = search.read(root, ".codex-plugin/plugin.json")
                skills = ("skills", *inner_paths(manifest.get("skills")))
                yield Plugin(plugin_id, root, root.name, chosen[plugin_id], skills)


def _enabled(plugins: Payload) -> list[str]:
    return [key for key in plugins.data if plugins[key].get("enabled") is not False]


def _rank(version: str) -> tuple[object, ...]:
    """Order as semantic versions. A plugin that has no version is in `local`, which comes first."""
    release, _, preview = version.partition("+")[0].partition("-")
    numbers = [[int(n) for n in re.findall(r"\d+", part)] for part in (release, preview)]
    return version == "local", numbers[0], not preview, re.sub(r"\d+", "", preview), numbers[1]


PLUGINS = Plugins(_find, (_CONFIG, "plugins"), ".codex-plugin")
