import asyncio
import dataclasses
import enum
import gc
import json
import sys
import threading
from collections import OrderedDict
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import pytest

from observers import Runtime, events
from observers.dispatch import intake, lane
from tests.core.helpers import dispatcher_held, load, noted, tool
from tests.support import python, wait_until

TOOL = events.BeforeToolExecution


@pytest.fixture(params=["background", "inline"])
def runtime(request):
    with Runtime(delivery=request.param) as runtime:
        yield runtime


def deliver(runtime, event):
    got = []
    runtime.observe(type(event), got.append)
    assert runtime.emit(event) is None
    assert runtime.flush()
    [copy] = got
    return copy


@pytest.mark.usefixtures("empty_home")
def test_a_bare_runtime_touches_no_disk(runtime, tmp_path, home):
    event = tool(arguments={"a": [1, {"b": None}]})
    assert deliver(runtime, event) == event
    assert list(tmp_path.rglob("*")) == [home]


def test_observers_are_held_strongly_and_called_in_order():
    order = []
    with Runtime(delivery="inline") as runtime:
        for number in range(20):
            runtime.observe("tool:before", lambda event, number=number: order.append(number))
        gc.collect()
        runtime.emit(tool())
        assert order == list(range(20))


def test_an_observer_gets_what_was_emitted_while_it_observed(runtime):
    got = []
    runtime.emit(tool("early"))
    runtime.observe(TOOL, got.append)
    runtime.observe(TOOL, got.append)
    runtime.emit(tool("during"))
    runtime.emit(events.SessionEnd())
    runtime.unobserve(TOOL, got.append)
    runtime.emit(tool("late"))
    runtime.observe(TOOL, got.append)
    runtime.flush()
    runtime.emit(tool("again"))
    runtime.flush()
    assert [event.tool_name for event in got] == ["during", "again"]


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a.update(x=1),
        lambda a: a.pop("list"),
        lambda a: a["list"].append(1),
        lambda a: a["list"][0].clear(),
        lambda a: a["list"].__iadd__([1]),
    ],
)
def test_an_observers_copy_is_read_only_all_the_way_down(runtime, change):
    arguments = {"list": [{"key": 1}]}
    copy = deliver(runtime, tool(arguments=arguments))
    with pytest.raises(TypeError, match="read-only"):
        change(copy.arguments)
    arguments["list"].append("the host moved on")
    assert json.dumps(copy.arguments) == '{"list": [{"key": 1}]}'


class Unprintable:
    def __str__(self):
        raise RuntimeError


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


def cycle():
    value = {}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    ("value", "arrives"),
    [
        (cycle(), {"self": "[cycle]"}),
        (b"ab\xff", "ab\\xff"),
        (10**30, str(10**30)),
        (1 << 20_000, hex(1 << 20_000)),
        ("a\ud800", "a\\ud800"),
        (float("nan"), "nan"),
        (Path("/a"), "/a"),
        (Unprintable(), "<unprintable Unprintable>"),
        ({1: {2}, (3, 4): None}, {"1": [2], "[3,4]": None}),
        (OrderedDict(a=Point(1)), {"a": {"x": 1}}),
        (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
    ],
    ids=range(11),
)
def test_what_json_cannot_hold_degrades_to_text(runtime, value, arrives):
    copy = deliver(runtime, tool(arguments={"value": value}))
    assert json.loads(json.dumps(copy.arguments, allow_nan=False)) == {"value": arrives}


@pytest.mark.parametrize("depth", [150, 50_000, 200_000])
def test_deep_nesting_is_cut_and_marked(runtime, depth):
    value = []
    for _ in range(depth):
        value = [value]
    text = json.dumps(deliver(runtime, tool(arguments={"v": value})).arguments)
    # From Python 3.14 on, a value can be too deep for the stack to read and not to write.
    kept = 0 if sys.version_info >= (3, 14) and depth > 150 else 99
    assert "[" * kept + '"[cut: nested too deeply]"' in text


def test_an_event_that_is_just_shallow_enough_to_write_can_be_read():
    result = python("""
        from observers import Runtime, events
        got, value = [], []
        with Runtime() as runtime:
            runtime.observe("BeforeToolExecution", got.append)
            for _ in range(1600):
                value = [value]
                arguments = {"deep": value, "n": 1}
                runtime.emit(events.BeforeToolExecution(tool_name="Bash", arguments=arguments))
            runtime.flush()
        print(sum(event.arguments["n"] for event in got))
    """)
    assert (result.stdout, result.stderr) == ("1600\n", "")


def test_a_huge_event_is_cut_and_marked_and_still_arrives():
    event = events.AfterToolExecution(tool_name="Read", result={"a": "x" * (40 << 20), "b": "kept"})
    with Runtime() as runtime:
        copy = deliver(runtime, event)
    assert 1 << 20 < len(copy.result["a"]) < 16 << 20
    assert "more characters]x" in copy.result["a"]
    assert (copy.tool_name, copy.result["b"]) == ("Read", "kept")


def test_fields_arrive_with_their_declared_types():
    event = events.AfterToolExecution(
        tool_name=7, arguments="ls", error=OSError("gone"), status="fine", result={Point(1): 2}
    )
    with Runtime() as runtime:
        copy = deliver(runtime, event)
    assert (copy.tool_name, copy.arguments) == ("7", {"value": "ls"})
    assert (copy.error, copy.status, copy.event_id) == ("gone", "unknown", event.event_id)


def test_mistakes_in_the_hosts_code_are_errors(runtime):
    with pytest.raises(TypeError, match="takes an event"):
        runtime.emit({"event": "SessionStart"})
    with pytest.raises(ValueError, match="Did you mean SessionStart"):
        runtime.observe("SesionStart", print)


@pytest.mark.parametrize("delivery", ["background", "inline"])
@pytest.mark.parametrize("error", [ValueError("boom"), SystemExit("boom")])
def test_a_failure_is_swallowed_logged_and_journalled(project, caplog, delivery, error):
    got = []

    def broken(event):
        raise error

    with load(delivery=delivery, observers=[(TOOL, broken), (TOOL, got.append)]) as runtime:
        runtime.emit(tool())
    [failure] = noted(broken.__qualname__, "failure")
    assert len(got) == 1
    assert (failure["error"], failure["event"]) == ("boom", "BeforeToolExecution")
    assert "raise error" in failure["traceback"]
    assert "raise error" in caplog.text


def test_ctrl_c_gets_through_inline_delivery_which_then_still_works():
    def interrupted(event):
        raise KeyboardInterrupt

    with Runtime(delivery="inline") as runtime:
        runtime.observe(events.SessionEnd, interrupted)
        with pytest.raises(KeyboardInterrupt):
            runtime.emit(events.SessionEnd())
        assert deliver(runtime, tool("next")).tool_name == "next"


def test_events_emitted_by_an_observer_keep_emit_order(runtime):
    order = []
    runtime.observe(TOOL, lambda event: runtime.emit(events.SessionEnd()) or runtime.flush())
    runtime.observe(events.Event, lambda event: order.append(type(event).__name__))
    runtime.emit(tool())
    assert runtime.flush()
    assert order == ["BeforeToolExecution", "SessionEnd"]


def test_an_inline_observer_that_feeds_itself_gives_the_thread_back(caplog):
    with Runtime(delivery="inline") as runtime:
        runtime.observe(TOOL, runtime.emit)
        runtime.emit(tool())
    assert "missed 1 event: observers emitted over 10,000" in caplog.text


def test_each_thread_is_seen_in_its_own_order(runtime):
    got = []
    runtime.observe(TOOL, got.append)

    def emit_many(name):
        for number in range(2000):
            runtime.emit(tool(name, arguments={"n": number}))

    threads = [threading.Thread(target=emit_many, args=(name,)) for name in "abcd"]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert runtime.flush()
    for name in "abcd":
        assert [e.arguments["n"] for e in got if e.tool_name == name] == list(range(2000))


def test_async_observers_run_in_order_on_a_loop_of_ours(runtime):
    got, loops, later = [], set(), []

    @runtime.observe(TOOL)
    async def observer(event):
        await asyncio.sleep(0.02 if event.tool_name == "first" else 0)
        loops.add(asyncio.get_running_loop())
        asyncio.get_running_loop().call_later(0.05, later.append, True)
        got.append(event.tool_name)
        raise SystemExit

    async def host():
        runtime.emit(tool("first"))
        runtime.emit(tool("second"))
        assert await runtime.aflush()
        return asyncio.get_running_loop()

    assert asyncio.run(host()) not in loops
    assert got == ["first", "second"]
    wait_until(lambda: len(later) == 2)


def test_delivery_resumes_after_the_threads_have_gone_idle(monkeypatch):
    monkeypatch.setattr(intake, "IDLE_SECONDS", 0)
    monkeypatch.setattr(lane, "LINGER", 0.01)
    got = []
    with Runtime() as runtime:
        runtime.observe(TOOL, got.append)
        for _ in range(2):
            others = set(threading.enumerate())
            runtime.emit(tool())
            wait_until(lambda others=others: set(threading.enumerate()) <= others)
        assert len(got) == 2


@pytest.mark.parametrize("idle_seconds", [3600, 0], ids=["to sleep", "to end"])
def test_an_emit_as_the_threads_go_idle_arrives_unflushed(monkeypatch, request, idle_seconds):
    monkeypatch.setattr(lane, "LINGER", idle_seconds)
    monkeypatch.setattr(intake, "IDLE_SECONDS", idle_seconds)
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-6)
    got = SimpleQueue()
    with Runtime() as runtime:
        runtime.observe(TOOL, got.put)
        for number in range(1000):
            sum(range(number % 100 * 20))  # Each emit finds the threads at another step.
            runtime.emit(tool(str(number)))
            assert got.get(timeout=30).tool_name == str(number)


def test_an_item_added_just_as_a_lanes_thread_ends_is_consumed(monkeypatch):
    monkeypatch.setattr(lane, "LINGER", 0)
    got = []

    class Late(lane.Lane):
        consume = got.extend

        def release(self):
            if len(got) == 1:
                self.put("late", 0)

    Late("late").put("first", 0)
    wait_until(lambda: got == ["first", "late"])


@pytest.mark.parametrize("full", ["the observer's", "the intake's"])
def test_what_a_full_queue_drops_is_counted_exactly(project, monkeypatch, caplog, full):
    got, go = [], threading.Event()

    def slow(event):
        go.wait()
        got.append(event)

    if full == "the intake's":
        monkeypatch.setattr(lane, "MAX_ITEMS", 100)
    with load() as runtime:
        monkeypatch.setattr(lane, "MAX_ITEMS", 100 if full == "the observer's" else 1000)
        runtime.observe(TOOL, slow)
        with dispatcher_held(runtime) if full == "the intake's" else nullcontext():
            for _ in range(1000):
                runtime.emit(tool())
            assert runtime.flush(0.2) is False
        go.set()
    dropped = sum(data["events"] for data in noted(slow.__qualname__, "dropped"))
    assert 0 < dropped == 1000 - len(got)
    assert "the queue was full" in caplog.text


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_hung_observer_holds_up_neither_the_others_nor_exit(kind):
    result = python(f"""
        import time
        from observers import Runtime, events
        from observers.dispatch import dispatcher
        dispatcher.STUCK_SECONDS = 0.5
        {kind} hung(event): time.sleep(3600)
        async def other(event): print(event.reason, flush=True)
        runtime = Runtime()
        runtime.observe("SessionEnd", hung)
        runtime.observe("SessionEnd", other)
        for reason in "abc":
            runtime.emit(events.SessionEnd(reason=reason))
        runtime.flush(0.5)
    """)
    assert (result.returncode, result.stdout.split()) == (0, ["a", "b", "c"])
    assert "host:hung missed 2 events" in result.stderr


@pytest.mark.parametrize("ending", ["flush", "close"])
def test_a_drop_that_another_thread_is_reporting_is_not_lost_at_exit(ending):
    result = python(f"""
        import logging, os, threading, time
        from observers import Runtime, events
        from observers.dispatch import lane
        reporting = threading.Event()
        def slowly(record):
            reporting.set()
            time.sleep(0.2)
            return True
        logging.getLogger("observers").addFilter(slowly)
        runtime = Runtime()
        lane.MAX_ITEMS = 0
        runtime.observe("SessionEnd", print)
        runtime.emit(events.SessionEnd())
        threading.Thread(target=runtime.flush).start()
        reporting.wait()
        runtime.{ending}()
        os._exit(0)
    """)
    assert "host:print missed 1 event" in result.stderr


def test_an_inline_observers_coroutine_is_awaited():
    got = []

    async def note(event, extra):
        got.append((event.tool_name, extra))

    with Runtime(delivery="inline") as runtime:
        runtime.observe(TOOL, lambda event: note(event, 1))
        runtime.emit(tool("a"))
        runtime.emit(tool("b"))
    assert got == [("a", 1), ("b", 1)]


def test_observers_that_flush_do_not_wait_for_each_other():
    flushed = []

    async def third(event):
        flushed.append(await runtime.aflush(60))

    with Runtime() as runtime:
        runtime.observe(TOOL, lambda event: flushed.append(runtime.flush(60)))
        runtime.observe(TOOL, lambda event: flushed.append(runtime.flush(60)))
        runtime.observe(TOOL, third)
        runtime.emit(tool())
        assert runtime.flush(90)
    assert flushed == [True] * 3


def test_observing_again_with_a_backlog_keeps_the_order():
    got, go = [], threading.Event()

    def slow(event):
        assert event.tool_name != "0" or go.wait()
        got.append(event.tool_name)

    with Runtime() as runtime:
        for name in "012":
            runtime.observe(TOOL, slow)
            runtime.emit(tool(name))
            runtime.unobserve(TOOL, slow)
            runtime.flush(0.1)
        go.set()
    assert got == ["0", "1", "2"]
