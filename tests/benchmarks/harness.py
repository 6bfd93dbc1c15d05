"""Taking turns, printing ratios, and keeping every benchmark out of the real home folder."""

import contextlib
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

missed = []


@contextlib.contextmanager
def sandbox():
    """Work in a throw-away project, with a throw-away home folder and a bare environment."""
    with tempfile.TemporaryDirectory() as name:
        base = Path(name).resolve()
        (base / "home").mkdir()
        (base / "project/.git").mkdir(parents=True)
        bare = {"HOME": f"{base}/home", "XDG_CONFIG_DIRS": f"{base}/site", "LANG": "C.UTF-8"}
        with (
            mock.patch.dict(os.environ, {**bare, "PATH": os.environ["PATH"]}, clear=True),
            contextlib.chdir(base / "project"),
        ):
            yield


def interleaved(contenders, rounds):
    """Run each contender once a round, in shuffled order, and return its median."""
    order, shuffler = list(contenders), random.Random(0)
    samples = {name: [] for name in order}
    for _ in range(rounds + 1):
        shuffler.shuffle(order)
        for name in order:
            samples[name].append(contenders[name]())
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


def timed(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def process_time(command, **options):
    """Return a contender that times a whole process."""
    return lambda: timed(subprocess.run, command, check=True, capture_output=True, **options)


def show(seconds):
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6)):
        if seconds * scale >= 1 or unit == "us":
            return f"{seconds * scale:.3g} {unit}"
    raise AssertionError


def compare(work, ours, peer, theirs, limit=None, show=show):
    verdict = ""
    if limit is not None:
        verdict = f"  (at most {limit}: {'ok' if ours / theirs <= limit else 'MISSED'})"
        missed.extend([work] * (ours / theirs > limit))
    print(
        f"{work}: {show(ours)} / {peer} {show(theirs)} = {ours / theirs:.2f}{verdict}", flush=True
    )


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def memory_mib(pid="self", field="VmRSS"):
    """Return a figure from the kernel, or 0 for a process that has just ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0
