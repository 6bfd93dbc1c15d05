"""The commands that are run again and again, and those that are left open all day."""

import compileall
import itertools
import json
import os
import pty
import select
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import observers
from observers import Runtime, events
from observers.config import Config
from observers.journal.entries import Seen
from observers.journal.writer import Writer
from observers.paths import Folders
from tests.benchmarks.harness import compare, interleaved, percentile, process_time, show
from tests.benchmarks.scale import agent_events
from tests.support import cli

OBSERVERS = str(Path(sys.executable).with_name("observers"))
LIVE_SESSIONS, IDLE_SECONDS = 5, 20


def journal_of(number):
    """Return the environment of a user with so many events, the last 1,000 in live sessions."""
    home = Path(f"../home-{number}").resolve()
    writer, now = Writer(Folders.find(home).journal_file, Config()), datetime.now(UTC)
    past = itertools.islice(agent_events(now - timedelta(days=5)), number - 1000)
    live = itertools.islice(agent_events(now - timedelta(seconds=200)), 1000)
    source = itertools.chain(past, live)
    while batch := [Seen(event, ("system:audit",)) for event in itertools.islice(source, 10_000)]:
        assert writer.write(batch)
    writer.close()
    env = {**os.environ, "HOME": str(home)}
    shown = subprocess.check_output([OBSERVERS, "status", "--json"], env=env)
    assert len(json.loads(shown)["sessions"]) == LIVE_SESSIONS
    return env


def idle_share(*arguments, env):
    """Return the part of a core that a command uses in a terminal while nothing happens."""
    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "stdout": theirs, "env": env | {"TERM": "xterm"}}
    with subprocess.Popen([OBSERVERS, *arguments], **options) as process:
        used = []
        for seconds in (5, IDLE_SECONDS):
            for _ in range(seconds * 10):
                time.sleep(0.1)
                while select.select([ours], [], [], 0)[0]:
                    os.read(ours, 1 << 20)
            used.append(int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9)
        assert process.poll() is None
        process.terminate()
    os.close(ours)
    os.close(theirs)
    return (used[1] - used[0]) / IDLE_SECONDS


def delays():
    """Yield the time from a host's event to the line that `status --watch` prints for it."""
    command = [OBSERVERS, "status", "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher, Runtime.load() as runtime:
        watcher.stdout.readline()
        for number in range(20):
            time.sleep(number / 50)
            started = time.perf_counter()
            runtime.emit(events.BeforeConversationTurn(session_id="s", prompt=str(number)))
            assert json.loads(watcher.stdout.readline())["sessions"][0]["prompt"] == str(number)
            yield time.perf_counter() - started
        watcher.terminate()


def main(many=1_000_000):
    compileall.compile_dir(Path(observers.__file__).parent, quiet=1)  # As an installer does.
    small, large = journal_of(1000), journal_of(many)
    cli("add", "budget", "handoff", "notifier")
    contenders = {
        "floor": process_time([sys.executable, "-c", "import msgspec"]),
        "small": process_time([OBSERVERS, "status"], env=small),
        "large": process_time([OBSERVERS, "status"], env=large),
        "show small": process_time([OBSERVERS, "show", "--last"], env=small),
        "show large": process_time([OBSERVERS, "show", "--last"], env=large),
        "state": process_time([OBSERVERS, "state", "budget"]),
    }
    times = interleaved(contenders, 31)
    compare("status, whole process", times["small"], "import msgspec", times["floor"], 3)
    compare("state, whole process", times["state"], "import msgspec", times["floor"], 3)
    compare(f"status, {many:,} events", times["large"], "1,000", times["small"], 1.2)
    compare(f"show, {many:,} events", times["show large"], "1,000", times["show small"], 1.2)
    for arguments in (("status", "--watch"), ("log", "--follow", "--last")):
        share = idle_share(*arguments, env=large)
        compare(f"{' '.join(arguments[:2])}, idle for a second", share, "1% of a core", 0.01, 1)
    taken = list(delays())
    print(f"status --watch shows a change after {show(percentile(taken, 0.5))} at the median")
    compare("status --watch, the slowest of 20 changes", max(taken), "a second", 1, 1)
