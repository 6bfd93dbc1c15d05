"""Codex's plugins: `config.toml` enables them, and the newest folder in the cache is loaded."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from observers.hosts.engine.payload import Payload
from observers.hosts.engine.plugins import (
    DamagedPluginFile,
    Plugin,
    Plugins,
    Search,
    inner_paths,
    is_id,
)

_CONFIG = "config.toml"
#: Codex reads the first of these that exists, and no other.
_MANIFESTS = [f".{agent}-plugin/plugin.json" for agent in ("codex", "claude", "cursor")]
#: A manifest with this schema comes before them, and its skills are always in `skills/`.
_AGENT_PLUGINS = "https://agent-plugins.org/schemas/"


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
                skills = _declared_skills(search, root) or ("skills",)
                yield Plugin(plugin_id, root, root.name, chosen[plugin_id], skills)


def _declared_skills(search: Search, root: Path) -> tuple[str, ...]:
    """Return the paths that replace `skills/`. Codex takes only those of the form `./x`."""
    with suppress(DamagedPluginFile):
        if str(search.read(root, "plugin.json").get("$schema")).startswith(_AGENT_PLUGINS):
            return ()
    for name in _MANIFESTS:
        given = search.read(root, name).get("skills")
        if os.path.isfile(root / name):
            paths = given if isinstance(given, list) else [given]
            inner = inner_paths([path for path in paths if str(path).startswith("./")])
            return tuple(path for path in inner if path != ".")
    return ()


def _enabled(plugins: Payload) -> list[str]:
    return [key for key in plugins.data if plugins[key].get("enabled") is not False]


def _rank(version: str) -> tuple[object, ...]:
    """Order as semantic versions. A plugin that has no version is in `local`, which comes first."""
    release, _, preview = version.partition("+")[0].partition("-")
    numbers = [[int(n) for n in re.findall(r"\d+", part)] for part in (release, preview)]
    return version == "local", numbers[0], not preview, re.sub(r"\d+", "", preview), numbers[1]


PLUGINS = Plugins(_find, (_CONFIG, "plugins"), ".codex-plugin")
