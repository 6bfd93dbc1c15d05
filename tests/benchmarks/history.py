"""Importing months of three agents' history, and adding it up, beside ccusage. It is searched too.

`python -m tests.benchmarks.history FOLDER FILES` only writes such a history.
"""

import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from observers.paths import Folders
from tests.benchmarks import harness, search
from tests.e2e import agents
from tests.history.transcripts import Claude, Codex, Gemini

FILES = 6700
MEMORY_MB = 300
#: The journal of `FILES` transcripts at commit 55a9320, whose events had no `output` or `command`.
EARLIER_JOURNAL_MB = 345
OBSERVERS = (sys.executable, "-I", "-m", "observers")
#: Each agent's share of the files, and how much it tells the model at a session's start.
MIX = {Claude: (91, 14_000), Codex: (56, 38_000), Gemini: (40, 4_000)}


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mb: float
    output: str


def prepare():
    """Install ccusage, and return its native program, which is quicker than its Node launcher."""
    assert shutil.which("rg"), "this benchmark needs ripgrep's `rg` on the PATH"
    modules = agents.older("ccusage", "20.0.24").parent
    [program] = modules.glob("@ccusage/*/bin/ccusage")
    program.chmod(0o755)
    return program


def generate(home, files):
    """Write sessions like those of public recordings. Return their input and output tokens."""
    chance = random.Random(0)
    # Real code, so that redaction finds the words that it must look at twice.
    text = "".join(p.read_text() for p in sorted(Path(os.__file__).parent.glob("[h-u]*.py")))

    def some(size):
        start = chance.randrange(len(text) - size)
        return text[start : start + size]

    def about(median):
        return some(min(int(chance.lognormvariate(0, 1.3) * median) + 1, 30_000))

    start = datetime.now(UTC) - timedelta(days=181)
    given = output = 0
    for number in range(files):
        [agent] = chance.choices(list(MIX), [share for share, _ in MIX.values()])
        when = start + timedelta(days=180) * number / files
        session = agent(home, home / f"code/app{chance.randrange(12)}", when, number)
        for turn in range(1 + int(chance.expovariate(1 / 2))):
            session.ask(about(80), "" if turn else some(MIX[agent][1]))
            for _ in range(int(chance.expovariate(1 / 3.2))):
                session.run(about(60), about(1200), failed=chance.random() < 0.06)
            session.answer(about(250))
        session.save()
        given, output = given + session.input, output + session.output
    return given, output


def measure(*command, sample=False):
    """Run a program with no network. With `sample`, watch the memory of all its processes."""
    before, started, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    with open("output", "w+") as output, open("errors", "w+") as errors:
        process = subprocess.Popen([*agents.ISOLATE, *command], stdout=output, stderr=errors)
        while sample and process.poll() is None:
            peak = max(peak, memory_mb(process.pid))
            time.sleep(0.2)
        assert process.wait() == 0, Path("errors").read_text()
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(seconds, cpu, peak, Path("output").read_text())


def memory_mb(pid):
    """Pages that a process shares with its children count once."""
    try:
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, IndexError):  # It has just ended.
        return 0
    return int(own) * 1024 / 1e6 + sum(map(memory_mb, children))


def first_import(files, sample=False):
    shutil.rmtree(Folders.find().state, ignore_errors=True)
    cost = measure(*OBSERVERS, "import", "--json", sample=sample)
    result = json.loads(cost.output)
    assert (result["read"], result["problems"]) == (files, []), result
    return cost


def new_history(files):
    """Write a history, and import it once to see its memory. Watching that slows the import."""
    home = Path.home()
    shutil.rmtree(home)
    tokens = generate(home, files)
    size = sum(file.stat().st_size for file in home.rglob("*.jsonl"))
    cost = first_import(files, sample=True)
    result = json.loads(cost.output)
    print(
        f"{size / 1e6:.0f} MB in {files:,} files: {result['events']:,} events in "
        f"{harness.show(cost.seconds)} and {cost.mb:.0f} MB of memory, to a journal of "
        f"{Folders.find().journal_file.stat().st_size / 1e6:.0f} MB"
    )
    return cost, tokens


def main(files=FILES):
    ccusage = prepare()
    small, _ = new_history(files // 10)
    first, tokens = new_history(files)
    journal_mb = Folders.find().journal_file.stat().st_size / 1e6
    earlier_mb = EARLIER_JOURNAL_MB * files / FILES
    harness.compare("journal", journal_mb, "at 55a9320", earlier_mb, 1.25, "{:.0f} MB".format)
    search.beside_ripgrep()
    commands = {
        "ccusage": (ccusage, "daily", "--offline", "--json"),
        "again": (*OBSERVERS, "import"),
        "report": (*OBSERVERS, "report", "--by", "day", "--json"),
    }
    runs = {name: [] for name in ("first", *commands)}
    for _ in range(5):
        runs["first"].append(first_import(files))
        for name, command in [*commands.items()] * 3:
            runs[name].append(measure(*command))
    groups = json.loads(runs["report"][0].output)["groups"]
    assert tuple(sum(g[f"{n}_tokens"] for g in groups) for n in ("input", "output")) == tokens
    assert json.loads(runs["ccusage"][0].output)["totals"]["totalTokens"] == sum(tokens)

    for field, unit in (("seconds", "wall"), ("cpu", "CPU")):
        took = {n: statistics.median(getattr(run, field) for run in runs[n]) for n in runs}
        for work, ours, limit in (
            ("first import", took["first"], 15),
            ("import with nothing new", took["again"], 1),
            ("report --by day", took["report"], 1),
        ):
            required = limit if unit == "wall" else None
            harness.compare(f"{work}, {unit}", ours, "ccusage", took["ccusage"], required)
    harness.compare("first import, CPU", first.cpu, "ten times a tenth's", small.cpu * 10, 1.1)
    fits = first.mb < MEMORY_MB
    verdict = "ok" if fits else "MISSED"
    print(f"first import, memory: {first.mb:.0f} MB  (under {MEMORY_MB}: {verdict})")
    if not fits:
        harness.missed.append("first import, memory")


if __name__ == "__main__":
    generate(Path(sys.argv[1]), int(sys.argv[2]))
