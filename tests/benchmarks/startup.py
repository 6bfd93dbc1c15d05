"""Importing the package, and loading a project with many skills."""

import json
import shutil
import sys
import time
from pathlib import Path

import frontmatter

from observers import Runtime
from tests.benchmarks.harness import compare, interleaved, process_time, timed
from tests.support import cli, trust, write

MANIFEST = """\
---
name: skill-{number}
description: Reviews a change for style and tests. Use it when the user asks for a review.
license: MIT
allowed-tools: Read, Grep, Bash
metadata:
  version: "1.{number}"
{hooks}---

{body}
"""


def load():
    started = time.perf_counter()
    runtime = Runtime.load()
    seconds = time.perf_counter() - started
    runtime.close()
    return seconds


def write_manifest(folder, number):
    body = "Read the change, then say what a careful colleague would say about it.\n" * 50
    hooks = "" if number % 50 else "runtime_hooks: BeforeToolExecution, AfterToolExecution\n"
    text = MANIFEST.format(number=number, hooks=hooks, body=body)
    return write(folder / f"skill-{number}/SKILL.md", text)


def install_plugins():
    """Write 100 plugins of ten skills as Claude Code installs them, and return the manifests."""
    claude, files, installed = Path.home() / ".claude", [], {}
    for number in range(100):
        name = f"plugin-{number}"
        root = claude / f"plugins/cache/market/{name}/1.0.0"
        write(root / ".claude-plugin/plugin.json", json.dumps({"name": name, "version": "1.0.0"}))
        files += [write_manifest(root / "skills", number * 10 + each) for each in range(10)]
        installed[f"{name}@market"] = [{"scope": "user", "installPath": str(root)}]
    records = {"version": 2, "plugins": installed}
    write(claude / "plugins/installed_plugins.json", json.dumps(records))
    write(claude / "settings.json", json.dumps({"enabledPlugins": dict.fromkeys(installed, True)}))
    return files


def compare_load(work, files):
    skills = json.loads(cli("list", "--json").stdout)["skills"]
    assert [s["state"] for s in skills if s["scope"] != "system"] == ["active"] * 20
    contenders = {
        "ours": load,
        "frontmatter": lambda: timed(lambda: [frontmatter.load(str(file)) for file in files]),
    }
    times = interleaved(contenders, 15)
    compare(work, times["ours"], "frontmatter.load", times["frontmatter"], 0.5)


def main():
    python = [sys.executable, "-I", "-c"]
    statements = {
        "ours": "from observers import Runtime, events",
        "floor": "import msgspec, blinker",
    }
    times = interleaved({name: process_time([*python, s]) for name, s in statements.items()}, 201)
    compare("import, whole process", times["ours"], "msgspec and blinker", times["floor"], 1.3)

    files = [write_manifest(Path(".agents/skills"), number) for number in range(1000)]
    trust()
    compare_load("load 1,000 skills", files)
    shutil.rmtree(".agents")
    compare_load("load 1,000 skills in 100 plugins", install_plugins())
