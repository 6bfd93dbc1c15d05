"""What `emit` costs the host's thread, beside four event libraries."""

import gc  # noqa: F401 (the timed statements run in this module's globals)
import time
import timeit
from types import SimpleNamespace

import blinker
import pluggy
import psygnal
import pyee

from observers import Runtime, events
from tests.benchmarks.harness import compare, interleaved, show

ROUNDS = 61
# A host has its tool's arguments whether or not it is observed, so they are not built each time.
ARGUMENTS = {"file_path": "src/app.py", "edits": [{"old": "hello", "new": "bye"}], "all": False}
BUILD = "events.BeforeToolExecution(tool_name='Edit', call_id='call-1', arguments=ARGUMENTS)"
READY = {
    "flat": events.BeforeToolExecution(tool_name="Bash", call_id="call-1"),
    "with an arguments dict to copy": events.BeforeToolExecution(
        tool_name="Bash", arguments={"command": "ls"}
    ),
}


def observers(number):
    return [lambda event: None for _ in range(number)]


def contender(statement, number, after=None, **names):
    """Time one statement in CPU time of this thread, which leaves out our other threads."""
    timer = timeit.Timer(statement, "gc.enable()", time.thread_time, {**globals(), **names})

    def run():
        seconds = timer.timeit(number) / number
        if after is not None:
            assert after()
        return seconds

    return run


def peers(count, number):
    """Each peer sends an event that is ready, and copies nothing."""
    functions = observers(count)
    emitter, signal = pyee.EventEmitter(), blinker.Signal()
    instance, manager = psygnal.SignalInstance((object,)), pluggy.PluginManager("bench")
    spec = pluggy.HookspecMarker("bench")(lambda event: None)
    manager.add_hookspecs(SimpleNamespace(observe=spec))
    for function in functions:
        emitter.on("event", function)
        signal.connect(function, weak=False)
        instance.connect(function)
        marked = pluggy.HookimplMarker("bench")(lambda event: None)
        manager.register(type("Plugin", (), {"observe": staticmethod(marked)})())
    statements = {
        "pyee": ("it.emit('event', event)", emitter),
        "blinker": ("it.send(event)", signal),
        "psygnal": ("it.emit(event)", instance),
        "pluggy": ("it.observe(event=event)", manager.hook),
    }
    return {
        name: contender(statement, number, it=it, event=READY["flat"])
        for name, (statement, it) in statements.items()
    }


def runtime_with(count, delivery):
    runtime = Runtime(delivery=delivery)
    for function in observers(count):
        runtime.observe(events.BeforeToolExecution, function)
    return runtime


def fastest(times):
    return min(((name, times[name]) for name in peers(0, 1)), key=lambda pair: pair[1])


def main():
    for count, limit in ((1, 1), (10, 0.5), (100, 1)):
        with runtime_with(count, "inline") as runtime:
            ours = {n: contender("it.emit(e)", 2000, it=runtime, e=e) for n, e in READY.items()}
            times = interleaved({**ours, **peers(count, 2000)}, ROUNDS)
        for name in READY:
            work = f"inline emit to {count}, {name}"
            compare(work, times[name], *fastest(times), limit if name == "flat" else None)
        print("    peers: " + ", ".join(f"{name} {show(times[name])}" for name in peers(0, 1)))

    runtimes = {count: runtime_with(count, "background") for count in (1, 10, 100)}
    ours = {
        count: contender(f"it.emit({BUILD})", 2000, runtime.flush, it=runtime)
        for count, runtime in runtimes.items()
    }
    build = contender(BUILD, 2000)
    times = interleaved({**ours, **peers(10, 2000), "build": build}, ROUNDS)
    compare("background build and emit to 10", times[10], *fastest(times), 0.7)
    print(f"    of which building the event: {show(times['build'])}")
    compare("background build and emit to 100", times[100], "to 1", times[1], 1.3)
    for runtime in runtimes.values():
        runtime.close()

    with Runtime() as runtime:
        nobody = contender("it.emit(event)", 20_000, it=runtime, event=READY["flat"])
        times = interleaved({"ours": nobody, "blinker": peers(0, 20_000)["blinker"]}, ROUNDS)
    compare("emit to nobody", times["ours"], "blinker", times["blinker"], 1)
