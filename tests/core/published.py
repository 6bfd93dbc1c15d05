"""Installing a plugin by writing the files that each agent's own command would write."""

import json
import shutil
from pathlib import Path

from tests.core.helpers import MARKER
from tests.support import cli, write, write_skill

AGENTS = ("claude-code", "codex", "gemini-cli")
FOLDERS = {"claude-code": ".claude", "codex": ".codex", "gemini-cli": ".gemini"}
HOOK = "BeforeToolExecution"

_CODEX, _CLAUDE, _CURSOR = (f".{name}-plugin/plugin.json" for name in ("codex", "claude", "cursor"))
_A, _B = {"skills": "./a"}, {"skills": "./b"}
_SCHEMA = {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"}
#: For each plugin, its manifests and the folders whose skills Codex loads.
CODEX_LAYOUTS = {
    "own": ({_CODEX: _A, _CLAUDE: _B}, ["a"]),
    "own-without-path": ({_CODEX: {}, _CLAUDE: _B}, ["skills"]),
    "claude": ({_CLAUDE: _A, _CURSOR: _B, "plugin.json": _B}, ["a"]),
    "cursor": ({_CURSOR: _B}, ["b"]),
    "several": ({_CLAUDE: {"skills": ["./a", "./b/"]}}, ["a", "b"]),
    "one-invalid": ({_CLAUDE: {"skills": ["a", "./b"]}}, ["b"]),
    "all-invalid": ({_CLAUDE: {"skills": ["a", "./", "./../b"]}}, ["skills"]),
    "absent": ({_CLAUDE: {"skills": "./absent"}}, []),
    "portable": ({"plugin.json": _SCHEMA | _B, _CODEX: _A}, ["skills"]),
}


def write_layout(root, name):
    """Write a plugin of `CODEX_LAYOUTS`. Each of its folders has the skill `in-FOLDER`."""
    for file, fields in CODEX_LAYOUTS[name][0].items():
        write(root / file, json.dumps({"name": name, "version": "1.0.0", **fields}))
    for folder in ("skills", "a", "b"):
        write_skill(root, f"in-{folder}", HOOK, MARKER, under=folder)


def merge(file, key, values):
    data = json.loads(file.read_text()) if file.exists() else {}
    write(file, json.dumps({**data, key: data.get(key, {}) | values}))


def install(agent, version="1.0.0", *, name="demo", hooks=HOOK, code=MARKER, folder=None):
    """Install or upgrade a plugin with the one skill `x`, and return the plugin's root."""
    folder = folder or Path.home() / FOLDERS[agent]
    manifest = json.dumps({"name": name, "version": version})
    root = folder / "plugins/cache/local" / name / version
    if agent == "gemini-cli":
        root = folder / "extensions" / name
        write(root / "gemini-extension.json", manifest)
    else:
        write(root / f"{FOLDERS[agent]}-plugin/plugin.json", manifest)
    write_skill(root, "x", hooks, code, under="skills")
    if agent == "claude-code":
        file = folder / "plugins/installed_plugins.json"
        if not file.exists():
            write(file, '{"version": 2}')
        merge(file, "plugins", {f"{name}@local": [{"scope": "user", "installPath": str(root)}]})
    switch(agent, True, name=name, folder=folder)
    return root


def switch(agent, on, *, name="demo", folder=None):
    """Enable or disable a plugin in the settings in `folder`, which are the user's by default."""
    folder = folder or Path.home() / FOLDERS[agent]
    if agent == "claude-code":
        merge(folder / "settings.json", "enabledPlugins", {f"{name}@local": on})
    elif agent == "codex":
        write(folder / "config.toml", f'[plugins."{name}@local"]\nenabled = {json.dumps(on)}\n')
    else:
        rules = {"overrides": ["/*" if on else "!/*"]}
        write(folder / "extensions/extension-enablement.json", json.dumps({name: rules}))


def remove(agent):
    folder = Path.home() / FOLDERS[agent]
    if agent == "claude-code":
        write(folder / "settings.json", "{}")
        write(folder / "plugins/installed_plugins.json", '{"version": 2, "plugins": {}}')
    elif agent == "codex":
        write(folder / "config.toml", "")
    else:
        shutil.rmtree(folder / "extensions/demo")


def marketplace(folder, code=MARKER):
    """Write a directory marketplace with the plugin `demo`, and return what declares it."""
    listing = {"name": "local", "plugins": [{"name": "demo", "source": "./demo"}]}
    write(folder / ".claude-plugin/marketplace.json", json.dumps(listing))
    write_skill(folder, "x", HOOK, code, under="demo/skills")
    return {"local": {"source": {"source": "directory", "path": str(folder)}}}


def found(*keys, **options):
    """Return these facts of each skill that `list` shows, but for the bundled ones."""
    skills = json.loads(cli("list", "--json", **options).stdout)["skills"]
    return [tuple(skill[key] for key in keys) for skill in skills if skill["scope"] != "system"]
