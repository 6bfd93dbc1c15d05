"""A million events past observers that misbehave. Memory must level off, and counts add up."""

import collections
import logging
import threading
import time

from observers import events
from observers.journal import reader
from observers.paths import Folders, Project
from observers.runtime.relay import Relay
from tests.benchmarks.harness import memory_mib, missed
from tests.support import write_config, write_skill

EVENTS = 1_000_000
STEP = 2000
ACTIONS = {
    "steady": "pass",
    "raises": "if number % 100 == 0: raise ValueError(number)",
    "exits": "if number % 20_000 == 19_999: os._exit(1)",
    "segfaults": "if number % 30_000 == 29_999: ctypes.string_at(0)",
    "floods": "if number % 50_000 == 0: [skill.record('noise') for _ in range(5000)]",
    "hoards": "if number % 1000 == 0: hoard.append(b'x' * (1 << 20))",
    "hangs": "if number % 1000 == 999 and not os.path.exists('release'): time.sleep(3600)",
}
# These two fall behind for good, and fill their queues. The others must miss nothing.
STUCK = {"user:hangs", "host:stuck"}
# The count lives in a mapped file, so that it outlasts each crash.
CODE = """
import ctypes, mmap, os, time
count, hoard = None, []
def observe(event, skill):
    global count
    if count is None:
        descriptor = os.open(skill.state_dir / "count", os.O_RDWR | os.O_CREAT)
        os.ftruncate(descriptor, 8)
        count = memoryview(mmap.mmap(descriptor, 8)).cast("q")
    count[0] += 1
    number = event.arguments["number"]
    {action}
"""


def main():
    logging.getLogger("observers").setLevel(logging.ERROR)
    folders = Folders.find()
    write_config(folders.home, "[workers]\ntimeout = 5\nmemory_mb = 256")
    for name, action in ACTIONS.items():
        write_skill(folders.home, name, "BeforeToolExecution", CODE.format(action=action))
    calls, release = collections.Counter(), threading.Event()

    def stuck(event):
        calls["host:stuck"] += 1
        release.wait()

    def steady(event):
        calls["host:steady"] += 1

    def delivered():
        counts = {"host:steady": calls["host:steady"], "host:stuck": calls["host:stuck"]}
        for name in ACTIONS:
            files = folders.state.glob(f"skills/{name}-*/count")
            counts[f"user:{name}"] = sum(int.from_bytes(f.read_bytes(), "little") for f in files)
        return counts

    def slowest():
        return min(count for label, count in delivered().items() if label not in STUCK)

    memory = []
    with Relay(Project.find(".", Folders.find()), scopes=["user"]) as runtime:
        # Two full queues of the same events would share them at first, and then less and less as
        # one moves on. That is bounded, but looks like a leak, so `stuck` has events of its own.
        kinds = {stuck: events.AfterToolExecution, steady: events.BeforeToolExecution}
        for observer, kind in kinds.items():
            observer.__qualname__ = observer.__name__
            runtime.observe(kind, observer)
        for number in range(1, EVENTS + 1):
            for kind in kinds.values():
                runtime.emit(kind(tool_name="Bash", arguments={"number": number}))
            if number % STEP == 0:
                # Unpaced, most events would be dropped at the first queue and test nothing else.
                patience = time.monotonic() + 60
                while slowest() < number - 2 * STEP:
                    assert time.monotonic() < patience, f"stalled at {number:,}: {delivered()}"
                    time.sleep(0.05)
                # A backlog for the journal is bounded, but would look like a leak as it grew.
                assert runtime.journalled(60), f"the journal stalled at {number:,}"
            if number % (EVENTS // 10) == 0:
                memory.append(memory_mib())
        release.set()
        [state] = folders.state.glob("skills/hangs-*")
        (state / "release").touch()
        missed.extend(["the flush"] * (not runtime.flush(120)))

    health = collections.defaultdict(
        reader.Health, reader.health(folders.journal_file, reader.Query())
    )
    for label, number in delivered().items():
        dropped, failures = health[label].dropped, health[label].failures
        print(f"{label}: {number:,} delivered + {dropped:,} dropped; {failures:,} failures")
        missed.extend([f"{label} does not add up"] * (number + dropped != EVENTS))
        missed.extend([f"{label} lost events"] * (dropped > 0 and label not in STUCK))
    print("MiB at each 100,000 events:", *(f"{value:.0f}" for value in memory))
    missed.extend(["flat memory"] * (max(memory[5:]) > 1.1 * max(memory[:5])))
