"""`runtime.signal`, used as blinker's own manual uses a signal."""

import asyncio
import gc

import blinker
import pytest

from observers import Runtime, events
from tests.core.helpers import load, noted, seen, tool
from tests.support import write_skill


@pytest.fixture(params=["background", "inline"])
def runtime(request):
    with Runtime(delivery=request.param) as runtime:
        yield runtime


@pytest.fixture
def signal(runtime):
    return runtime.signal(events.BeforeToolExecution)


class Heard(list):
    def note(self, sender, event):
        self.append((sender, event.tool_name))


def test_each_event_has_one_blinker_signal_that_knows_its_observers(runtime, signal):
    assert isinstance(signal, blinker.Signal)
    assert runtime.signal("tool:before") is signal
    assert not signal.receivers
    runtime.observe("tool:before", id)
    assert signal.has_receivers_for("anybody")


def test_receivers_and_observers_get_what_is_sent_and_what_is_emitted(runtime, signal):
    heard, observed = Heard(), []
    signal.connect(lambda sender, **extra: heard.note(sender, extra["event"]))
    gc.collect()
    runtime.observe("tool:before", lambda event: observed.append(event.tool_name))
    assert signal.send("app", event=tool("a")) == []
    runtime.emit(tool("b"))
    asyncio.run(signal.send_async(7, event=tool("c")))
    assert runtime.flush()
    assert (heard, observed) == ([("app", "a"), (None, "b"), (7, "c")], ["a", "b", "c"])


def test_a_receiver_of_one_argument_gets_the_event(runtime, signal):
    got, event = [], tool()
    signal.connect(got.append)
    signal.connect(lambda event: got.append(event))
    signal.send("app", event=event)
    assert runtime.flush()
    assert got == [event, event]


def test_connected_to_and_muted_last_for_their_blocks(runtime, signal):
    heard = Heard()
    with signal.connected_to(heard.note):
        assert list(signal.receivers_for(None)) == [heard.note]
        signal.send(event=tool("during"))
        with signal.muted():
            signal.send(event=tool("muted"))
    signal.send(event=tool("after"))
    assert runtime.flush()
    assert (heard, signal.receivers) == ([(None, "during")], {})


def test_a_receiver_can_choose_its_senders(runtime, signal):
    heard = Heard()
    for sender in "ab":
        signal.connect_via(sender)(heard.note)
    for sender in "abc":
        signal.send(sender, event=tool("first"))
    signal.disconnect(heard.note, "a")
    for sender in "abc":
        signal.send(sender, event=tool("second"))
    runtime.emit(tool("emitted"))
    assert runtime.flush()
    assert heard == [("a", "first"), ("b", "first"), ("b", "second")]


def test_an_async_receiver_is_awaited_and_may_send(runtime, signal):
    heard = Heard()

    @signal.connect
    async def receiver(sender, event):
        heard.note(sender, event)
        if sender == "app":
            signal.send("receiver", event=event)

    signal.send("app", event=tool())
    assert runtime.flush()
    assert heard == [("app", "Bash"), ("receiver", "Bash")]


@pytest.mark.parametrize("delivery", ["background", "inline"])
def test_a_receiver_can_change_nothing_and_skills_see_the_event(home, project, delivery):
    write_skill(home, "watch", "BeforeToolExecution")
    event = tool(arguments={"command": "ls"})

    def meddle(sender, event):
        event.arguments.clear()

    with load(delivery=delivery) as runtime:
        runtime.signal("tool:before").connect(meddle)
        runtime.signal("tool:before").send("app", event=event)
    assert "read-only" in noted(meddle.__qualname__, "failure")[0]["error"]
    assert [row["arguments"] for row in seen("watch")] == [event.arguments] == [{"command": "ls"}]


@pytest.mark.parametrize("given", [{}, {"event": events.SessionEnd()}, {"event": tool(), "x": 1}])
def test_sending_anything_but_the_signals_event_is_an_error(signal, given):
    with pytest.raises(TypeError, match=r"send\(sender, event=events.BeforeToolExecution"):
        signal.send("app", **given)
