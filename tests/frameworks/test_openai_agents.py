import asyncio
import contextlib
import gc
import sys

import agents
import pytest
from agents import Agent, Runner, function_tool, tracing
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from agents.tracing.provider import DefaultTraceProvider
from openai.types.responses import ResponseFunctionShellToolCall

from observers import Denied
from observers.frameworks.openai_agents import guard, hooks
from observers.hooks import HookResult
from tests.frameworks.rigs import OpenAIAgents
from tests.frameworks.script import Script
from tests.support import write

DONE = [assistant_message("done")]


def agent_calling(tool, arguments=None, **options):
    call = function_call(tool.name, arguments or {}, call_id="c1")
    return Agent("main", model=ScriptedModel([[call], DONE]), tools=[tool], **options)


def run(agent, observed, **options):
    return asyncio.run(Runner.run(agent, "go", hooks=observed, **options))


async def shout(text: str):
    return text.upper()


async def crash():
    raise OSError("boom")


async def hang():
    await asyncio.Event().wait()


def test_one_line_is_enough_for_a_run_that_succeeds(runtime, seen):
    agent = agent_calling(function_tool(shout), {"text": "hi"}, instructions="Be brief.")
    assert run(agent, hooks(runtime)).final_output == "done"
    assert seen.of("AfterToolExecution")[0].result == "HI"
    assert seen.of("BeforeModelCall")[0].messages[0] == {"role": "system", "content": "Be brief."}


def test_with_one_line_a_failed_run_completes_when_the_runtime_closes(runtime, seen):
    with pytest.raises(agents.UserError, match="boom"):
        run(agent_calling(function_tool(crash, failure_error_function=None)), hooks(runtime))
    runtime.close()
    [tool], [turn] = seen.of("AfterToolExecution"), seen.of("AfterConversationTurn")
    assert {(e.status, e.inferred, e.duration_ms) for e in (tool, turn)} == {
        ("unknown", True, None)
    }
    assert seen.outline()[-1] == "SessionEnd"


@pytest.mark.parametrize("tool", [function_tool(crash), function_tool(hang, timeout=0.01)])
def test_a_failure_that_the_sdk_turns_into_text_is_an_error(runtime, seen, tool):
    assert run(agent_calling(tool), hooks(runtime)).final_output == "done"
    assert seen.of("AfterToolExecution")[0].status == "error"


def test_with_tracing_on_a_handled_failure_is_an_error_without_guard(runtime, seen):
    # A provider with no processor, so that no trace goes anywhere.
    previous, provider = tracing.get_trace_provider(), DefaultTraceProvider()
    provider.set_disabled(False)
    tracing.set_trace_provider(provider)
    try:
        tool = function_tool(crash, failure_error_function=lambda context, error: "it broke")
        run(agent_calling(tool), hooks(runtime))
    finally:
        tracing.set_trace_provider(previous)
    assert [event.error for event in seen.of("ToolError")] == ["it broke"]


def test_without_guard_a_denial_ends_the_run_and_says_what_to_add(runtime, seen, caplog):
    runtime.hooks.on("tool:before", lambda event: HookResult.deny("never"))
    with pytest.raises(Denied, match="never"):
        run(agent_calling(function_tool(hang)), hooks(runtime))
    assert seen[-1].status == "denied"
    assert "`guard(agent)`" in caplog.text


def test_guard_adds_itself_once_and_does_nothing_unobserved(runtime, seen):
    runtime.hooks.on("tool:before", lambda event: HookResult.deny("never"))
    agent = agent_calling(function_tool(shout), {"text": "hi"})
    agent.handoffs.append(agent)
    assert len(guard(guard(agent)).tools[0].tool_input_guardrails) == 1
    assert (run(agent, None).new_items[1].output, seen) == ("HI", [])


def test_a_shell_tools_command_is_seen_and_can_be_denied(runtime, seen):
    ran = []
    item = ResponseFunctionShellToolCall(
        id="i", call_id="c1", type="shell_call", status="completed", action={"commands": ["ls"]}
    )

    def agent():
        tool = agents.ShellTool(executor=lambda request: ran.append(request) or "listing")
        return Agent("main", model=ScriptedModel([[item], DONE]), tools=[tool])

    run(agent(), hooks(runtime))
    [tool] = seen.of("AfterToolExecution")
    assert (tool.call_id, tool.tool_kind, tool.arguments["commands"]) == ("c1", "shell", ["ls"])
    runtime.hooks.on("tool:before", lambda event: HookResult.deny("never"))
    with pytest.raises(Denied):
        run(agent(), hooks(runtime))
    assert len(ran) == 1


SERVER = """
    import json, sys
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "test", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "pong"}]},
        }.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def test_an_mcp_servers_tools_are_guarded(runtime, seen, tmp_path):
    runtime.hooks.on("tool:before", lambda e: e.call_id == "c2" and HookResult.deny("never"))
    steps = [[function_call("ping", {}, call_id=id)] for id in ("c1", "c2")]
    command = {"command": sys.executable, "args": [str(write(tmp_path / "server.py", SERVER))]}

    async def main():
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
            agent = Agent("main", model=ScriptedModel([*steps, DONE]), mcp_servers=[server])
            return await Runner.run(guard(agent), "go", hooks=hooks(runtime))

    assert asyncio.run(main()).final_output == "done"
    ended = [(event.tool_kind, event.status) for event in seen.of("AfterToolExecution")]
    assert ended == [("mcp", "ok"), ("mcp", "denied")]


def test_an_agent_tool_without_hooks_still_shows_as_a_sub_agent(runtime, seen):
    inner = Agent("helper", model=ScriptedModel([[assistant_message("helped")]]))
    run(agent_calling(inner.as_tool("ask", "Ask."), {"input": "x"}), hooks(runtime))
    [sub], [tool] = seen.of("AfterSubAgentExecution"), seen.of("AfterToolExecution")
    assert (sub.name, sub.prompt, sub.response, tool.tool_kind) == (
        "helper",
        "x",
        "helped",
        "agent",
    )


def test_a_run_inside_a_guarded_tool_is_a_sub_agent(runtime, seen):
    async def ask():
        inner = Agent("helper", model=ScriptedModel([DONE]))
        return (await Runner.run(inner, "x", hooks=hooks(runtime))).final_output

    run(guard(agent_calling(function_tool(ask))), hooks(runtime))
    assert [sub.name for sub in seen.of("AfterSubAgentExecution")] == ["helper"]
    assert len(seen.of("AfterConversationTurn")) == 1


def test_an_approval_inside_a_sub_agent_pauses_the_turn(runtime, seen):
    rig = OpenAIAgents(runtime)
    inner = Script([[("h1", "shout", "x")], "helped"], [shout], "helper", approve=("shout",))

    async def main():
        agent = rig.build(Script([[("c1", "helper", "x")], "done"], delegate=inner))
        await rig.run(agent, "go", "s1")
        assert seen[-1].status == "interrupted"
        return await rig.resume(agent, True, "s1")

    assert asyncio.run(main()) == "done"
    assert [event.call_id for event in seen.of("PermissionRequested")] == ["h1"]
    assert [event.call_id for event in seen.of("PermissionResolved")] == ["h1"]


class Provider(agents.ModelProvider):
    def get_model(self, name):
        return ScriptedModel([DONE])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("gpt-x", ("gpt-x", "openai")), ("litellm/anthropic/claude-x", ("claude-x", "anthropic"))],
)
def test_a_run_config_names_the_model(runtime, seen, name, expected):
    config = agents.RunConfig(model=name, model_provider=Provider())
    run(Agent("main", model="other"), hooks(runtime, run_config=config), run_config=config)
    assert [(call.model, call.provider) for call in seen.of("AfterModelCall")] == [expected]


def test_a_tripped_output_guardrail_is_an_error(runtime, seen):
    @agents.output_guardrail
    def never(context, agent, output):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    agent = Agent("main", model=ScriptedModel([DONE]), output_guardrails=[never])
    with pytest.raises(agents.OutputGuardrailTripwireTriggered), hooks(runtime) as observed:
        run(agent, observed)
    assert [e.error_type for e in seen.of("AgentError")] == ["OutputGuardrailTripwireTriggered"]


def test_a_block_closes_only_its_own_runs(runtime, seen):
    observed, failed = hooks(runtime), asyncio.Event()

    async def wait():
        await failed.wait()

    async def fail():
        agent = agent_calling(function_tool(shout), {"text": "x"})
        with pytest.raises(agents.MaxTurnsExceeded), observed:
            await Runner.run(agent, "fails", hooks=observed, max_turns=1)
        failed.set()

    async def main():
        async with observed:
            other = asyncio.create_task(fail())
            await Runner.run(agent_calling(function_tool(wait)), "works", hooks=observed)
            await other

    asyncio.run(main())
    turns = [(turn.prompt, turn.status) for turn in seen.of("AfterConversationTurn")]
    assert turns == [("fails", "error"), ("works", "ok")]


def test_a_stream_that_outlives_its_block_is_still_guarded(runtime, seen):
    runtime.hooks.on("tool:before", lambda event: HookResult.deny("never"))
    asked, left = asyncio.Event(), asyncio.Event()

    async def late():
        asked.set()
        await left.wait()
        return [("c1", "shout", "x")]

    async def main():
        agent = OpenAIAgents(runtime).build(script)
        with hooks(runtime) as observed:
            result = Runner.run_streamed(agent, "go", hooks=observed, max_turns=2)
            await asked.wait()
        left.set()
        with contextlib.suppress(agents.MaxTurnsExceeded):
            async for _ in result.stream_events():
                pass

    script = Script([late, "done"], [shout])
    asyncio.run(main())
    assert script.shown[-1] == ["never"]
    assert [turn.status for turn in seen.of("AfterConversationTurn")] == ["unknown"]


def test_a_run_that_failed_outside_a_block_is_completed_by_a_later_one(runtime, seen):
    async def main():
        for agent in (Agent("main", model=ScriptedModel(steps)) for steps in ([], [DONE])):
            with contextlib.suppress(agents.testing.UnexpectedModelCall):
                await Runner.run(agent, "go", hooks=hooks(runtime))
            await asyncio.sleep(0)
            gc.collect()

    asyncio.run(main())
    turns = [(turn.status, turn.inferred) for turn in seen.of("AfterConversationTurn")]
    assert turns == [("unknown", True), ("ok", False)]
