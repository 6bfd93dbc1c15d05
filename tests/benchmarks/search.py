"""Searching an imported history, beside ripgrep on the transcripts themselves."""

import compileall
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import observers
from tests.benchmarks.harness import compare, interleaved, timed

OBSERVERS = str(Path(sys.executable).with_name("observers"))
#: Each text, our options, and the limit. `rg -l` leaves a file at its first match, so a word that
#: is in every file takes it less time than Python takes to start.
SEARCHES = (
    ("no such words", (), 3),
    ("zipimporter", (), 3),
    ("zipimporter", ("--json",), 3),
    ("zipimporter", ("--since", "30d"), 3),
    ("zipimporter", ("--project", "../home/code/app3"), 3),
    ("self", (), None),
    ("self", ("--json",), None),
)


def output(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 or (command[0], result.returncode) == ("rg", 1), result.stderr
    return result.stdout


def beside_ripgrep(rounds=11):
    compileall.compile_dir(Path(observers.__file__).parent, quiet=1)  # As an installer does.
    folders = [Path.home() / name for name in (".claude", ".codex", ".gemini")]
    for text, options, limit in SEARCHES:
        commands = {
            "ours": (OBSERVERS, "search", text, *options),
            "rg": ("rg", "-il", text, *folders),
        }
        matches = json.loads(output(*commands["ours"], "--json"))["matches"]
        assert bool(matches) == bool(output(*commands["rg"])), text
        contenders = {name: partial(timed, output, *words) for name, words in commands.items()}
        times = interleaved(contenders, rounds)
        work = " ".join(["search", repr(text), *options[:1], f"({len(matches):,} matches)"])
        compare(work, times["ours"], "rg -il", times["rg"], limit)
