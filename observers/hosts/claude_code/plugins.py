"""Claude Code's plugins: which are enabled and by whom, and where each one is read from."""

from collections.abc import Iterator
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
    path_in,
)

_INSTALLED, _FORMAT = "plugins/installed_plugins.json", 2
_KNOWN = "plugins/known_marketplaces.json"
_SETTINGS = "settings.json"
_PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_ENABLED, _DECLARED = "enabledPlugins", "extraKnownMarketplaces"

_Who = Literal["user"] | Path | None
#: The plugins of each marketplace file, by name. Many marketplaces may lead to one file.
_Listings = dict[Payload, dict[str | None, Payload]]


def _find(search: Search) -> Iterator[Plugin]:
    chosen = _chosen(search)
    if not chosen:
        return
    version = search.read(search.folder, _INSTALLED).get("version")
    if version not in (None, _FORMAT):
        cause = f"its format is {version!r:.20}, and this version of ours reads {_FORMAT}"
        raise DamagedPluginFile(search.folder / _INSTALLED, cause)
    installed = search.table(search.folder, _INSTALLED, "plugins")
    markets: dict[str, _Marketplace] = {}
    listings: _Listings = {}
    for plugin_id, who in chosen.items():
        market = plugin_id.partition("@")[2]
        with search.step():
            if market not in markets:
                markets[market] = _Marketplace(search, market, listings)
            if plugin := _plugin(search, plugin_id, who, installed, markets[market]):
                yield plugin


def _chosen(search: Search) -> dict[str, _Who]:
    """A project's settings can add to the user's, but take nothing away."""
    own = search.table(search.folder, _SETTINGS, _ENABLED).data
    theirs: dict[str, _Who] = {}
    for name in _PROJECT_SETTINGS:
        for place, table in search.in_projects(name, _ENABLED):
            theirs |= {key: place if on else None for key, on in table.data.items()}
    chosen: dict[str, _Who] = dict.fromkeys(own)
    chosen |= {key: who for key, who in theirs.items() if who}
    chosen |= {key: "user" for key, on in own.items() if on}
    return {key: who for key, who in chosen.items() if is_id(key)}


class _Marketplace:
    """Where a marketplace is, what it lists, and whether its plugins are read in place."""

    def __init__(self, search: Search, name: str, listings: _Listings) -> None:
        own = search.read(search.folder, _SETTINGS)[_DECLARED][name]
        known = search.read(search.folder, _KNOWN)[name]
        self.folder = path_in(search.folder, known.text("installLocation"))
        directory = _directory(own if own.data else known, search.folder)
        #: Claude Code copies a project's marketplaces into the user's list, even over the user's.
        self.is_projects = not own.data and _is_declared_near(search, name, directory)
        if not (own.data or known.data):
            for file in _PROJECT_SETTINGS:
                for place, table in search.in_projects(file, _DECLARED):
                    directory = _directory(table[name], place) or directory
            self.is_projects = directory is not None
        self.in_place = directory is not None
        self.folder = directory or self.folder
        self.entries: dict[str | None, Payload] = {}
        if self.folder:
            listing = search.read(self.folder, ".claude-plugin/marketplace.json")
            if listing not in listings:
                listings[listing] = {entry.text("name"): entry for entry in listing.each("plugins")}
            self.entries = listings[listing]


def _directory(declared: Payload, base: Path) -> Path | None:
    source = declared["source"]
    return path_in(base, source.text("path")) if source.text("source") == "directory" else None


def _is_declared_near(search: Search, name: str, directory: Path | None) -> bool:
    """Say whether the settings of this project, or of a parent of `directory`, name it."""
    if directory is None:
        return False
    around = Search(search.folder, [*search.places, directory, *directory.parents], ())
    return any(
        _directory(table[name], place) == directory
        for file in _PROJECT_SETTINGS
        for place, table in around.in_projects(file, _DECLARED)
    )


def _plugin(
    search: Search, plugin_id: str, who: _Who, installed: Payload, market: _Marketplace
) -> Plugin | None:
    entry = market.entries.get(plugin_id.partition("@")[0], Payload(None))
    record = _record(search, installed.each(plugin_id), who)
    root = path_in(search.folder, record.text("installPath"))
    relative = inner_paths(entry.text("source"))
    if market.folder and market.in_place and relative:
        if not (market.is_projects and who == "user"):
            root = market.folder / relative[0]
        elif record.text("scope") != "user":
            # The user named the plugin, but a project's settings say which folder that is.
            around = [place for place in search.places if market.folder.is_relative_to(place)]
            root, who = (market.folder / relative[0], around[0]) if around else (None, None)
    if root is None:
        return None
    manifest = search.read(root, ".claude-plugin/plugin.json")
    if isinstance(who, Path):
        search.count_skill_paths(root, entry.get("skills"), manifest.get("skills"))
    skills = inner_paths(entry.get("skills"))
    # Plugins that share their marketplace's root each list their own part of its skills.
    if not (skills and relative == (".",)):
        skills = ("skills", *inner_paths(manifest.get("skills")), *skills)
    return Plugin(plugin_id, root, manifest.text("version"), who, skills)


def _record(search: Search, records: list[Payload], who: _Who) -> Payload:
    """A plugin may be installed once for the user and once for each project."""
    here = [r for r in records if r.text("projectPath") in [*map(str, search.places)]]
    users = [r for r in records if r.text("scope") == "user"]
    ranked = [*here, *users] if isinstance(who, Path) else [*users, *here]
    return next(iter([*ranked, *records]), Payload(None))


PLUGINS = Plugins(_find, (_SETTINGS, "plugins"), ".claude-plugin")
