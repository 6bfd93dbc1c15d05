import asyncio
import gc
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake import FakeListLLM
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from observers import Denied
from observers.frameworks.langchain import callback
from observers.frameworks.run import Run
from observers.hooks import HookResult, rate_limit
from tests.frameworks.rigs import LangChain
from tests.frameworks.script import Script

GO = {"messages": [("user", "go")]}


class Fake(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self.bind(tools=tools)


def fake(*replies):
    return Fake(messages=iter(replies), disable_streaming=True)


def calling(*names, **arguments):
    calls = [{"id": f"c{n}", "name": name, "args": arguments} for n, name in enumerate(names)]
    return AIMessage("", tool_calls=calls)


@tool
def shout(text: str) -> str:
    """Shout."""
    return text.upper()


@pytest.fixture
def config(runtime):
    return {"callbacks": [callback(runtime)], "configurable": {"thread_id": 7}}


def test_a_sync_run_has_parallel_tools_in_threads(config, seen):
    both = threading.Barrier(2)

    @tool
    def meet() -> int:
        """Meet."""
        return both.wait(30)

    create_agent(fake(calling("meet", "meet"), "done"), [meet]).invoke(GO, config)
    assert sorted(event.result for event in seen.of("AfterToolExecution")) == ["0", "1"]
    assert (seen[0].tools, seen[0].session_id, seen[-1].response) == (["meet"], "7", "done")


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_sync_run_obeys_a_denial_even_inside_a_loop(runtime, config, in_a_loop):
    runtime.hooks.on("tool:before", lambda event: HookResult.deny("never"))
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([shout]))
    graph = graph.add_edge(START, "tools").compile()

    def run():
        with pytest.raises(Denied, match="never"):
            shout.invoke("x", config)
        return graph.invoke({"messages": [calling("shout", text="x")]}, config)["messages"][-1]

    async def inside():
        return run()

    answer = asyncio.run(inside()) if in_a_loop else run()
    assert (answer.content, answer.status) == ("never", "error")


def test_calls_that_wait_for_a_rate_limit_hold_none_of_the_loops_threads(runtime, seen):
    runtime.hooks.register_hook("llm:before", rate_limit(1, 3600))
    rig = LangChain(runtime)

    async def main():
        agent = rig.build(Script(["done"]))
        runs = [asyncio.create_task(rig.run(agent, "go")) for _ in range(40)]
        while len(seen.of("BeforeIteration")) < 40 or not seen.of("AfterConversationTurn"):
            await asyncio.to_thread(int)
        for run in runs:
            run.cancel()
        await asyncio.wait(runs)

    asyncio.run(main())
    assert len(seen.of("BeforeModelCall")) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: fake("done"),
        lambda: FakeListLLM(responses=["done"]),
        lambda: ChatPromptTemplate([("user", "{x}")]) | fake("done"),
    ],
)
def test_a_bare_model_or_a_chain_is_a_turn(config, seen, make):
    make().invoke("go", config)
    assert len(seen.of("AfterModelCall")) == 1
    assert (seen[-1].prompt, seen[-1].response, seen[-1].iterations) == ("go", "done", 1)


def test_a_model_that_a_tool_calls_begins_no_iteration(config, seen):
    @tool
    def ask() -> str:
        """Ask."""
        return fake("inner").invoke("x").text

    create_agent(fake(calling("ask"), "done"), [ask]).invoke(GO, config)
    assert (len(seen.of("AfterModelCall")), seen[-1].iterations) == (3, 2)
    assert seen.of("BeforeSubAgentExecution") == []


def test_a_router_that_answers_with_another_model_is_a_switch(runtime, seen):
    model = fake(*(AIMessage("x", response_metadata={"model_name": name}) for name in "aab"))
    for _ in range(3):
        model.invoke("go", {"callbacks": [callback(runtime, session_id="s")]})
    assert [call.model for call in seen.of("AfterModelCall")] == ["a", "a", "b"]
    assert [(e.previous_model, e.model) for e in seen.of("ModelSwitch")] == [("a", "b")]


def test_bad_arguments_and_an_unknown_tool_are_errors(config, seen):
    create_agent(fake(calling("shout", "whisper", text=[]), "done"), [shout]).invoke(GO, config)
    errors = {event.tool_name: event.inferred for event in seen.of("ToolError")}
    assert (errors, seen[-1].status) == ({"shout": False, "whisper": True}, "ok")


def test_a_stream_that_is_dropped_interrupts_the_turn(config, seen):
    chunks = create_agent(fake(calling("shout", text="x"), "done"), [shout]).stream(GO, config)
    next(chunks)
    chunks.close()
    assert seen.outline()[-1] == "AfterConversationTurn:interrupted"


def test_a_question_from_a_tool_is_a_permission_and_no_failure(config, seen):
    @tool
    def unsure() -> bool:
        """Ask first."""
        return interrupt("May I?")

    agent = create_agent(fake(calling("unsure"), "done"), [unsure], checkpointer=InMemorySaver())
    agent.invoke(GO, config)
    agent.invoke(Command(resume=True), config)
    assert [event.status for event in seen.of("AfterToolExecution")] == ["interrupted", "ok"]
    assert seen.of("PermissionRequested")[0].reason == "May I?"
    assert seen.of("PermissionResolved")[0].decision == "allowed"
    assert seen.of("ToolError") == seen.of("AgentError") == []


def test_approvals_that_are_asked_one_by_one_keep_their_calls(config, seen):
    asking = HumanInTheLoopMiddleware({"shout": True}, interrupt_mode="per_call")
    model = fake(calling("shout", "shout", text="x"), "done")
    agent = create_agent(model, [shout], middleware=[asking], checkpointer=InMemorySaver())
    answers = {"c0": {"type": "approve"}, "c1": {"type": "reject"}}
    asked = agent.invoke(GO, config)["__interrupt__"]
    agent.invoke(Command(resume={q.id: answers[q.value["tool_call_id"]] for q in asked}), config)
    decisions = {event.call_id: event.decision for event in seen.of("PermissionResolved")}
    assert decisions == {"c0": "allowed", "c1": "denied"}


def test_the_handler_keeps_nothing_of_a_finished_run(runtime, config):
    def runs():
        gc.collect()
        return [run for run in gc.get_objects() if type(run) is Run and run.runtime is runtime]

    agent = create_agent(fake(calling("shout", text="x"), "done", "again"), [shout])
    agent.invoke(GO, config)
    runtime.hooks.on("llm:before", lambda event: HookResult.deny("no"))
    with pytest.raises(Denied):
        agent.invoke(GO, config)
    assert runs() == []
