"""Importing the package, and loading a project with many skills."""

import sys
import time
from pathlib import Path

import frontmatter

from observers import Runtime
from tests.benchmarks.harness import compare, interleaved, process_time, timed
from tests.support import trust, write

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


def main():
    python = [sys.executable, "-I", "-c"]
    statements = {
        "ours": "from observers import Runtime, events",
        "floor": "import msgspec, blinker",
    }
    times = interleaved({name: process_time([*python, s]) for name, s in statements.items()}, 201)
    compare("import, whole process", times["ours"], "msgspec and blinker", times["floor"], 1.3)

    body = "Read the change, then say what a careful colleague would say about it.\n" * 50
    files = []
    for number in range(1000):
        hooks = "" if number % 50 else "runtime_hooks: BeforeToolExecution, AfterToolExecution\n"
        text = MANIFEST.format(number=number, hooks=hooks, body=body)
        files.append(write(Path(f".agents/skills/skill-{number}/SKILL.md"), text))
    trust()
    contenders = {
        "ours": load,
        "frontmatter": lambda: timed(lambda: [frontmatter.load(str(file)) for file in files]),
    }
    times = interleaved(contenders, 15)
    compare("load 1,000 skills", times["ours"], "frontmatter.load", times["frontmatter"], 0.5)
