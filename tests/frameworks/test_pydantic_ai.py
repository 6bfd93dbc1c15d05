import asyncio

import pydantic
import pytest
from pydantic_ai import Agent, ApprovalRequired, DeferredToolResults, ModelRetry, RunContext
from pydantic_ai import messages as m
from pydantic_ai.capabilities import (
    AbstractCapability,
    CompactionResult,
    HandleDeferredToolCalls,
    ModelFallback,
)
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as FakeModel

from observers.frameworks.pydantic_ai import capability
from observers.hooks import HookResult
from tests.frameworks.rigs import PydanticAI
from tests.frameworks.script import Script


class City(pydantic.BaseModel):
    name: str


@pytest.fixture
def rig(runtime):
    return PydanticAI(runtime)


async def shout(text: str):
    return text.upper()


def run(agent, **options):
    return asyncio.run(agent.run("go", **options))


def test_observing_does_not_turn_a_request_into_a_stream(runtime, seen):
    model = FunctionModel(lambda messages, info: m.ModelResponse([m.TextPart("done")]))
    agent = Agent(
        model, instructions="Be brief.", capabilities=[capability(runtime, session_id="s")]
    )
    assert run(agent).output == "done"
    [call] = seen.of("BeforeModelCall")
    assert call.messages[0] == {"role": "system", "content": "Be brief."}
    assert (call.session_id, call.provider) == ("s", "function")


def test_models_arrive_as_data_and_an_output_tool_is_no_tool(runtime, seen):
    def find(city: City, near: int) -> City:
        return city

    run(Agent(FakeModel(), tools=[find], output_type=City), capabilities=[capability(runtime)])
    [tool] = seen.of("AfterToolExecution")
    assert tool.arguments == {"city": {"name": "a"}, "near": 0}
    assert tool.result == seen[-1].response == {"name": "a"}


def test_a_retry_bad_arguments_and_an_unknown_tool_are_errors(rig, seen):
    async def picky(text: str):
        raise ModelRetry("try again")

    calls = [("retry", "picky", "x"), ("bad", "shout", []), ("unknown", "whisper", "x")]
    assert run(rig.build(Script([calls, "done"], [picky, shout]))).output == "done"
    errors = {event.call_id: event for event in seen.of("ToolError")}
    assert (errors["retry"].error, errors["retry"].error_type) == ("try again", "ModelRetry")
    assert "valid string" in errors["bad"].error
    assert "whisper" in errors["unknown"].error
    assert [errors[id].inferred for id, _, _ in calls] == [False, True, True]


def test_each_attempt_of_a_fallback_is_a_model_call(rig, seen):
    async def overloaded():
        raise ModelHTTPError(503, "model-a")

    spare = ModelFallback(rig.model(Script(["done"], model="model-b")))
    assert run(rig.build(Script([overloaded]), capabilities=[spare])).output == "done"
    calls = [(call.model, call.status) for call in seen.of("AfterModelCall")]
    assert calls == [("model-a", "error"), ("model-b", "ok")]
    assert (len(seen.of("ModelSwitch")), seen[-1].iterations) == (1, 1)


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_that_is_answered_within_the_run_is_seen(rig, seen, approved):
    answer = HandleDeferredToolCalls(lambda *_: DeferredToolResults(approvals={"c1": approved}))
    script = Script([[("c1", "shout", "x")], "done"], [shout], approve=("shout",))
    assert run(rig.build(script, capabilities=[answer])).output == "done"
    decision = "allowed" if approved else "denied"
    asked = [name for name in seen.outline() if name.startswith("Permission")]
    assert asked == ["PermissionRequested", f"PermissionResolved:{decision}"]


def test_a_tool_that_asks_for_approval_has_not_failed(rig, seen):
    async def unsure(text: str):
        raise ApprovalRequired

    run(rig.build(Script([[("c1", "unsure", "x")]], [unsure])))
    assert seen.outline()[-4:-2] == ["AfterToolExecution:interrupted", "PermissionRequested"]


def test_leaving_an_iteration_early_interrupts_the_turn(rig, seen):
    async def main():
        async with rig.build(Script([[("c1", "shout", "x")]], [shout])).iter("go") as running:
            async for node in running:
                if Agent.is_call_tools_node(node):
                    break

    asyncio.run(main())
    assert seen.outline()[-1] == "AfterConversationTurn:interrupted"


class Summarise(AbstractCapability):
    async def compact_history(self, ctx, request):
        part = m.CompactionPart("summary")
        kept = [m.ModelRequest([part]), *request.messages[-2:]]
        return CompactionResult(messages=kept, part=part, handler="test")


def compacting(rig):
    agent = rig.build(Script([[("c1", "tidy", "x")], "done"]), capabilities=[Summarise()])

    @agent.tool
    def tidy(ctx: RunContext, text: str) -> None:
        ctx.request_compaction()

    return agent


@pytest.mark.parametrize("allowed", [True, False])
def test_a_compaction_is_seen_and_can_be_denied(rig, runtime, seen, allowed):
    runtime.hooks.on("BeforeCompaction", lambda event: allowed or HookResult.deny("keep it"))
    assert len(run(compacting(rig)).compactions) == allowed
    [compaction] = seen.of("AfterCompaction")
    assert (compaction.status, compaction.tokens_before) == ("ok" if allowed else "denied", 107)
