"""The same scenarios through all three frameworks, against the same expected events."""

import asyncio
import gc
import time

import pytest

from observers import Denied, Runtime, events
from observers.hooks import HookResult, rate_limit
from tests.frameworks.rigs import RIGS
from tests.frameworks.script import Recoverable, Script
from tests.support import records

BEGIN = ["SessionStart", "BeforeConversationTurn"]
ASK = ["BeforeIteration", "BeforeModelCall", "AfterModelCall"]
TOOL = ["BeforeToolExecution", "AfterToolExecution"]
ANSWER = [*ASK, "AfterIteration", "AfterConversationTurn"]
ONE_TOOL = [*BEGIN, *ASK, *TOOL, "AfterIteration", *ANSWER]
SHOUT = [("c1", "shout", "hi")]


@pytest.fixture(params=RIGS, ids=lambda rig: rig.host)
def rig(request, runtime):
    return request.param(runtime)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


def play(rig, script, **options):
    return asyncio.run(rig.run(rig.build(script), "go", **options))


def ending(status):
    return [f"AfterIteration:{status}", f"AfterConversationTurn:{status}"]


async def shout(text: str):
    return text.upper()


async def missing(text: str):
    raise Recoverable("no such thing")


async def crash(text: str):
    raise OSError("boom")


def test_a_turn_with_a_tool_gives_the_same_events_and_the_same_result(rig, seen, stream):
    observed, bare = (Script([SHOUT, "done"], [shout]) for _ in range(2))
    assert (
        play(rig, observed, stream=stream) == play(type(rig)(None), bare, stream=stream) == "done"
    )
    assert observed.shown == bare.shown == [[], ["HI"]]
    assert seen.outline() == ONE_TOOL
    assert [event.response for event in seen.of("AfterModelCall")] == [None, "done"]
    assert all(event.input_tokens and event.output_tokens for event in seen.of("AfterModelCall"))
    assert seen[-1].response == "done"


def test_the_events_carry_the_same_fields(rig, seen):
    play(rig, Script([SHOUT, "done"], [shout]), session="s1")
    start, *rest = seen
    assert (start.tools, start.config) == (["shout"], {"agent": "main"})
    assert {(e.host, e.session_id, e.agent_id, e.inferred) for e in seen} == {
        (rig.host, "s1", None, False)
    }
    assert {event.turn_id for event in rest} == {rest[0].turn_id} != {None}
    assert [event.timestamp for event in seen] == sorted(event.timestamp for event in seen)
    assert all(getattr(event, "duration_ms", 1) > 0 for event in seen)

    asked = {"id": "c1", "name": "shout", "arguments": {"text": "hi"}}
    first, second = seen.of("AfterModelCall")
    assert len({first.call_id, second.call_id, None}) == 3
    assert (first.model, first.input_tokens, first.output_tokens) == ("model-a", 100, 7)
    assert (first.cache_read_tokens, first.cache_write_tokens) == (60, 30)
    assert seen.of("BeforeModelCall")[1].messages == [
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": None, "tool_calls": [asked]},
        {"role": "tool", "content": "HI", "tool_call_id": "c1"},
    ]
    steps = [(e.iteration, e.tool_calls, e.response) for e in seen.of("AfterIteration")]
    assert steps == [(1, [asked], None), (2, [], "done")]
    [tool], turn = seen.of("AfterToolExecution"), seen[-1]
    assert (tool.tool_name, tool.call_id, tool.tool_kind) == ("shout", "c1", "other")
    assert (tool.arguments, tool.result) == ({"text": "hi"}, "HI")
    assert (turn.prompt, turn.iterations, turn.input_tokens, turn.output_tokens) == (
        "go",
        2,
        200,
        14,
    )


def test_parallel_tools_keep_their_own_results(rig, seen, stream):
    everyone = asyncio.Barrier(3)

    async def meet(text: str):
        await everyone.wait()
        return text * 2

    play(rig, Script([[(x, "meet", x) for x in "abc"], "done"], [meet]), stream=stream)
    assert seen.outline() == [*BEGIN, *ASK, *TOOL[:1] * 3, *TOOL[1:] * 3, "AfterIteration", *ANSWER]
    assert {e.call_id: e.result for e in seen.of("AfterToolExecution")} == {x: x * 2 for x in "abc"}


def test_a_failure_that_the_model_sees_is_still_an_error(rig, seen):
    script = Script([[("c1", "missing", "x")], "done"], [missing])
    assert play(rig, script) == "done"
    assert script.shown[-1] == ["no such thing"]
    failed = ["BeforeToolExecution", "AfterToolExecution:error", "ToolError"]
    assert seen.outline() == [*BEGIN, *ASK, *failed, "AfterIteration", *ANSWER]
    [error] = seen.of("ToolError")
    assert (error.error, error.call_id, error.iteration) == ("no such thing", "c1", 1)


def test_a_tool_that_ends_the_run_completes_everything(rig, seen, stream):
    raised = []
    for one in (rig, type(rig)(None)):
        with pytest.raises(Exception, match="boom") as caught:
            play(one, Script([[("c1", "crash", "x")]], [crash]), stream=stream)
        raised.append(repr(caught.value))
    assert raised[0] == raised[1]
    assert seen.outline() == [
        *[*BEGIN, *ASK, "BeforeToolExecution", "AfterToolExecution:error", "ToolError"],
        *["AfterIteration:error", "AgentError", "AfterConversationTurn:error"],
    ]
    [error] = seen.of("ToolError")
    assert (error.error, error.error_type) == ("boom", "OSError")
    assert "in crash" in error.traceback


def test_a_crash_interrupts_the_tool_beside_it(rig, seen):
    started = asyncio.Event()

    async def hang(text: str):
        started.set()
        await asyncio.Event().wait()

    async def late(text: str):
        await started.wait()
        raise OSError("boom")

    with pytest.raises(Exception, match="boom"):
        play(rig, Script([[("a", "hang", ""), ("b", "late", "")]], [hang, late]))
    statuses = {event.call_id: event.status for event in seen.of("AfterToolExecution")}
    assert statuses == {"a": "interrupted", "b": "error"}


def test_a_model_that_fails_completes_everything(rig, seen, stream):
    with pytest.raises(OSError, match="boom"):
        play(rig, Script([lambda: crash("")]), stream=stream)
    assert seen.outline() == [
        *[*BEGIN, *ASK[:2], "AfterModelCall:error"],
        *["AfterIteration:error", "AgentError", "AfterConversationTurn:error"],
    ]
    [error] = seen.of("AgentError")
    assert (error.error, error.error_type, error.iteration) == ("boom", "OSError", 1)


@pytest.mark.parametrize("during", ["the model", "a tool", "a hook", "a hook after the tool"])
def test_cancelling_interrupts_whatever_has_begun(rig, runtime, seen, during, stream):
    reached = asyncio.Event()

    async def hang(text: str = ""):
        reached.set()
        await asyncio.Event().wait()

    steps, event, expected = {
        "the model": ([hang], None, [*ASK[:2], "AfterModelCall:interrupted"]),
        "a tool": ([[("c1", "hang", "")]], None, [*ASK, TOOL[0], f"{TOOL[1]}:interrupted"]),
        "a hook": (["done"], "llm:before", ASK[:1]),
        "a hook after the tool": ([SHOUT, "done"], "tool:after", [*ASK, *TOOL]),
    }[during]
    if event:
        runtime.hooks.on(event, hang)

    async def main():
        agent = rig.build(Script(steps, [hang, shout]))
        task = asyncio.create_task(rig.run(agent, "go", stream=stream))
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert seen.outline() == [*BEGIN, *expected, *ending("interrupted")]


# The OpenAI SDK drops this coroutine if it is cancelled before its first step.
@pytest.mark.filterwarnings("ignore:coroutine 'run_single_turn' was never awaited")
def test_every_start_completes_wherever_a_cancellation_falls(rig, runtime, seen, stream):
    for event in ("on_start", "llm:before", "tool:before", "tool:after", "on_complete"):
        runtime.hooks.on(event, lambda event: asyncio.sleep(0))

    async def main():
        agent = rig.build(Script([SHOUT, "done"], [shout]))
        ticks = 0
        while True:
            task = asyncio.create_task(rig.run(agent, "go", stream=stream))
            for _ in range(ticks):
                await asyncio.sleep(0)
            if not task.cancel():
                return task.result()
            await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
            assert seen.unpaired() == []
            ticks += 1 + ticks // 60

    assert asyncio.run(main()) == "done"
    gc.collect()


def test_concurrent_runs_of_one_agent_do_not_mix(rig, seen):
    everyone = asyncio.Barrier(5)

    async def shout(text: str):
        await everyone.wait()
        return "HI"

    async def main():
        agent = rig.build(Script([SHOUT, "done"], [shout]))
        await asyncio.gather(*(rig.run(agent, f"prompt {number}") for number in range(5)))

    asyncio.run(main())
    turns = seen.of("AfterConversationTurn")
    assert len({turn.prompt for turn in turns}) == 5
    for turn in turns:
        own = type(seen)(event for event in seen if event.session_id == turn.session_id)
        assert own.outline() == ONE_TOOL
        assert {event.turn_id for event in own[1:]} == {turn.turn_id}
        assert {e.messages[0]["content"] for e in own.of("AfterModelCall")} == {turn.prompt}
        assert turn.input_tokens == 200


def test_a_session_starts_once_and_notices_a_new_model(rig, seen):
    for model in ("model-a", "model-a", "model-b"):
        play(rig, Script(["done"], model=model), session="s1")
    [switch], [_] = seen.of("ModelSwitch"), seen.of("SessionStart")
    assert (switch.previous_model, switch.model) == ("model-a", "model-b")
    assert len({turn.turn_id for turn in seen.of("AfterConversationTurn")}) == 3


def test_sessions_end_with_the_runtime_at_their_last_event(rig, runtime, seen):
    for session in ("s1", None, "s1"):
        play(rig, Script(["done"]), session=session)
    _, *latest = seen.of("AfterConversationTurn")
    assert seen.of("SessionEnd") == []
    runtime.close()
    assert seen.outline()[-4:] == ["BeforeSessionEnd", "SessionEnd"] * 2
    assert [(e.session_id, e.timestamp, e.host, e.inferred) for e in seen.of("SessionEnd")] == [
        (turn.session_id, turn.timestamp, rig.host, True) for turn in latest
    ]


def test_a_session_that_the_host_ends_is_not_ended_again(rig, runtime, seen):
    for _ in range(2):
        play(rig, Script(["done"]), session="s1")
        runtime.emit(events.SessionEnd(session_id="s1"))
    runtime.close()
    assert len(seen.of("SessionStart")) == 2
    assert [event.inferred for event in seen.of("SessionEnd")] == [False, False]


def test_past_the_bound_the_session_idle_the_longest_ends(rig, seen, monkeypatch):
    monkeypatch.setattr("observers.frameworks.session.MAX_SESSIONS", 2)
    for session in "abac":
        play(rig, Script(["done"]), session=session)
    assert [(e.session_id, e.reason) for e in seen.of("SessionEnd")] == [("b", "idle")]


@pytest.mark.parametrize("kind", RIGS, ids=lambda rig: rig.host)
def test_the_system_skills_total_a_session_and_end_its_chains(kind, project):
    with Runtime.load(project) as runtime:
        play(kind(runtime), Script([[("c1", "missing", "x")], "done"], [missing]), session="s1")
    [totals], [chain] = records("diagnostics", "session"), records("error-chains", "chain")
    assert (totals["turns"], totals["tools"]) == (1, 1)
    assert (chain["tool"], chain["outcome"]) == ("missing", "unresolved")


def with_helper(*calls, tool=shout):
    helper = Script([[("h1", tool.__name__, "hi")], "helped"], [tool], "helper", "model-b")
    return Script([[(id, "helper", text) for id, text in calls], "done"], delegate=helper)


def test_an_agent_called_as_a_tool_is_a_sub_agent(rig, seen):
    assert play(rig, with_helper(("c1", "please"))) == "done"
    inner = [*ASK, *TOOL, "AfterIteration", *ASK, "AfterIteration"]
    inner = ["BeforeSubAgentExecution", *inner, "AfterSubAgentExecution"]
    assert seen.outline() == [*BEGIN, *ASK, TOOL[0], *inner, TOOL[1], "AfterIteration", *ANSWER]
    [sub], turn = seen.of("AfterSubAgentExecution"), seen[-1]
    assert (sub.name, sub.prompt, sub.response) == ("helper", "please", "helped")
    assert type(seen)(event for event in seen if event.agent_id).outline() == inner
    assert {(e.session_id, e.turn_id) for e in seen[1:]} == {(turn.session_id, turn.turn_id)}
    assert (sub.parent_agent_id, turn.iterations, turn.input_tokens) == (None, 2, 200)


def test_parallel_sub_agents_do_not_mix(rig, seen):
    both = asyncio.Barrier(2)

    async def meet(text: str):
        return str(await both.wait())

    play(rig, with_helper(("c1", "one"), ("c2", "two"), tool=meet))
    prompts = {sub.agent_id: sub.prompt for sub in seen.of("AfterSubAgentExecution")}
    calls = [call for call in seen.of("AfterModelCall") if call.agent_id]
    assert (sorted(prompts.values()), len(calls)) == (["one", "two"], 4)
    assert all(call.messages[0]["content"] == prompts[call.agent_id] for call in calls)


def test_a_sub_agents_sub_agent_names_its_parent(rig, seen):
    middle = with_helper(("m1", "deeper"))
    middle.name = "middle"
    play(rig, Script([[("c1", "middle", "x")], "done"], delegate=middle))
    outer, inner = seen.of("BeforeSubAgentExecution")
    assert (outer.name, inner.name, inner.parent_agent_id) == ("middle", "helper", outer.agent_id)


def test_a_hand_off_is_a_sub_agent_that_gives_the_answer(rig, seen):
    expert = Script(["expert's answer"], name="expert", model="model-b")
    assert play(rig, Script([[("c1", "expert", "x")]], hand_off=expert)) == "expert's answer"
    [turn], sub = seen.of("AfterConversationTurn"), seen.of("AfterSubAgentExecution")[-1]
    assert (sub.name, sub.response, turn.response) == ("expert", *["expert's answer"] * 2)
    assert seen.of("AfterModelCall")[-1].agent_id == sub.agent_id
    assert {getattr(event, "status", "ok") for event in seen} == {"ok"}
    [switch] = seen.of("ModelSwitch")
    assert (switch.previous_model, switch.model, turn.iterations) == ("model-a", "model-b", 2)
    assert turn.input_tokens == 200


def test_hooks_follow_a_hand_off_and_can_deny_it(rig, runtime, seen):
    runtime.hooks.on("tool:before", lambda e: e.tool_name == "crash" and HookResult.deny("never"))
    expert = Script([[("e1", "crash", "x")], "done"], [crash], "expert")
    assert play(rig, Script([[("c1", "expert", "x")]], hand_off=expert)) == "done"
    assert expert.shown[-1][-1] == "never"
    runtime.hooks.on(
        "BeforeSubAgentExecution", lambda e: e.name == "expert" and HookResult.deny("no")
    )
    with pytest.raises(Denied):
        play(rig, Script([[("c1", "expert", "x")]], hand_off=expert))
    assert (len(expert.shown), seen[-1].status) == (2, "denied")


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_pauses_the_turn_and_the_next_resolves_it(rig, seen, approved):
    async def main():
        agent = rig.build(Script([SHOUT, "done"], [shout], approve=("shout",)))
        await rig.run(agent, "go", "s1")
        return await rig.resume(agent, approved, "s1")

    assert asyncio.run(main()) == "done"
    decided = ["PermissionResolved:allowed", *TOOL] if approved else ["PermissionResolved:denied"]
    assert seen.outline() == [
        *[*BEGIN, *ASK, "PermissionRequested", *ending("interrupted")],
        *["BeforeConversationTurn", *decided, *ANSWER],
    ]
    [asked], [resolved] = seen.of("PermissionRequested"), seen.of("PermissionResolved")
    for event in (asked, resolved):
        assert (event.tool_name, event.call_id, event.arguments) == ("shout", "c1", {"text": "hi"})
    assert resolved.reason == (None if approved else "not now")


def test_a_denial_stops_the_tool_and_gives_the_model_the_reason(rig, runtime, seen, stream):
    runtime.hooks.on("tool:before", lambda e: e.tool_name == "crash" and HookResult.deny("never"))
    script = Script([[("c0", "crash", "x"), *SHOUT], "done"], [crash, shout])
    assert play(rig, script, stream=stream) == "done"
    assert script.shown[-1] == ["never", "HI"]
    denied = type(seen)(event for event in seen if getattr(event, "call_id", None) == "c0")
    assert denied.outline() == [TOOL[0], "PermissionResolved:denied", f"{TOOL[1]}:denied"]
    assert (denied[1].reason, seen[-1].status) == ("never", "ok")


def test_an_approved_tool_can_still_be_denied(rig, runtime):
    runtime.hooks.on("tool:before", lambda event: HookResult.deny("never"))
    script = Script([[("c1", "crash", "x")], "done"], [crash], approve=("crash",))

    async def main():
        agent = rig.build(script)
        await rig.run(agent, "go", "s1")
        await rig.resume(agent, True, "s1")

    asyncio.run(main())
    assert script.shown[-1] == ["never"]


def test_a_denial_reaches_into_a_sub_agent(rig, runtime):
    runtime.hooks.on("tool:before", lambda event: event.agent_id and HookResult.deny("never"))
    script = with_helper(("c1", "x"), tool=crash)
    assert play(rig, script) == "done"
    assert script.delegate.shown[-1] == ["never"]


def test_a_denied_sub_agent_is_a_denied_tool(rig, runtime, seen):
    runtime.hooks.on(events.BeforeSubAgentExecution, lambda event: HookResult.deny("alone"))
    script = with_helper(("c1", "x"))
    assert play(rig, script) == "done"
    assert (script.shown[-1], script.delegate.shown) == (["alone"], [])
    assert seen.of("AfterToolExecution")[0].status == "denied"


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("on_start", ["PermissionResolved:denied", "AfterConversationTurn:denied"]),
        ("on_iteration", [ASK[0], "PermissionResolved:denied", *ending("denied")]),
        (
            "llm:before",
            [*ASK[:2], "PermissionResolved:denied", "AfterModelCall:denied", *ending("denied")],
        ),
    ],
)
def test_denying_the_turn_or_the_model_ends_the_run(rig, runtime, seen, event, expected, stream):
    runtime.hooks.on(event, lambda event: HookResult.deny("over budget"))
    script = Script(["done"], [shout], approve=("shout",))
    with pytest.raises(Denied, match="over budget"):
        play(rig, script, session="saved", stream=stream)
    assert (script.shown, seen.outline()) == ([], [*BEGIN, *expected])


def test_a_rate_limit_delays_the_model_call(rig, runtime):
    asked = []

    async def reply():
        asked.append(time.monotonic())
        return "done"

    async def main():
        agent = rig.build(Script([reply]))
        return await asyncio.gather(*(rig.run(agent, "go") for _ in range(3)))

    runtime.hooks.register_hook("llm:before", rate_limit(1, 0.3))
    start = time.monotonic()
    assert asyncio.run(main()) == ["done"] * 3
    assert all(moment - start >= 0.3 * number for number, moment in enumerate(asked))


def test_every_event_runs_its_hooks_once_on_the_hosts_loop(rig, runtime, seen):
    ran = []

    async def main():
        loop = asyncio.get_running_loop()

        async def note(event):
            ran.append((event.event_id, asyncio.get_running_loop() is loop))

        for kind in events.ALL:
            runtime.hooks.on(kind, note)
        await rig.run(rig.build(Script([[("c1", "missing", "x")], "done"], [missing])), "go")

    asyncio.run(main())
    assert sorted(ran) == sorted((event.event_id, True) for event in seen)


def test_broken_hooks_and_observers_change_nothing(rig, runtime, seen):
    runtime.observe(events.Event, lambda event: 1 / 0)
    for kind in events.ALL:
        runtime.hooks.on(kind, lambda event: 1 / 0)
    assert play(rig, Script([SHOUT, "done"], [shout])) == "done"
    assert seen.outline() == ONE_TOOL


def test_a_modification_is_not_applied_and_says_so(rig, runtime, seen, caplog):
    change = HookResult(True, modifications={"arguments": {"text": "other"}})
    runtime.hooks.on("tool:before", lambda event: change)
    play(rig, Script([SHOUT, "done"], [shout]))
    [tool] = seen.of("AfterToolExecution")
    assert (tool.arguments, tool.result) == ({"text": "hi"}, "HI")
    assert "an adapter can only deny or delay" in caplog.text


def test_a_fault_in_the_adapter_stays_out_of_the_run(rig, runtime, monkeypatch, caplog):
    emit = runtime.emit

    def faulty(event):
        emit(event)
        if isinstance(event, events.AfterModelCall):
            raise RuntimeError("a fault")

    monkeypatch.setattr(runtime, "emit", faulty)
    assert play(rig, Script([SHOUT, "done"], [shout])) == "done"
    assert "an adapter lost some detail: a fault" in caplog.text
    caplog.clear()
