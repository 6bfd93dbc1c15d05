"""The three real frameworks behind one face. With no runtime, a rig attaches nothing."""

import contextlib
import dataclasses
import functools
import json

import agents
import agents.testing
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openai.types.responses.response_usage import InputTokensDetails
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from observers.frameworks.langchain import callback
from observers.frameworks.openai_agents import guard, hooks
from observers.frameworks.pydantic_ai import capability
from tests.frameworks.script import USAGE, Recoverable


def recovering(tool, error_type):
    """Return `tool`, raising the framework's own exception for a failure that the model sees."""

    @functools.wraps(tool)
    async def wrapped(text: str):
        try:
            return await tool(text)
        except Recoverable as error:
            raise error_type(str(error)) from None

    return wrapped


class PydanticAI:
    host = "pydantic-ai"

    def __init__(self, runtime):
        self.runtime = runtime

    def model(self, script):
        async def step(messages):
            parts = [part for message in messages for part in message.parts]
            results = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
            return await script.reply(sum(isinstance(m, ModelResponse) for m in messages), results)

        async def answer(messages, info):
            reply = await step(messages)
            parts = [TextPart(reply)]
            if not isinstance(reply, str):
                parts = [ToolCallPart(name, {"text": text}, id) for id, name, text in reply]
            usage = RequestUsage(**{f"{kind}_tokens": n for kind, n in USAGE.items()})
            return ModelResponse(parts, usage=usage)

        async def stream(messages, info):
            reply = await step(messages)
            for index, piece in enumerate(reply):
                if not isinstance(reply, str):
                    id, name, text = piece
                    piece = {
                        index: DeltaToolCall(name, json.dumps({"text": text}), tool_call_id=id)
                    }
                yield piece

        return FunctionModel(answer, stream_function=stream, model_name=script.model)

    def build(self, script, **options):
        tools = [
            pydantic_ai.Tool(
                recovering(tool, pydantic_ai.ToolFailed),
                requires_approval=tool.__name__ in script.approve,
            )
            for tool in script.tools
        ]
        outputs = [str, pydantic_ai.DeferredToolRequests]
        if other := script.delegate or script.hand_off:
            inner = self.build(other)

            async def call(text: str) -> str:
                return (await inner.run(text)).output

            if script.delegate:
                tools.append(pydantic_ai.Tool(call, name=other.name))
            else:
                outputs.append(pydantic_ai.ToolOutput(call, name=other.name))
        ours = [capability(self.runtime)] if self.runtime else []
        return pydantic_ai.Agent(
            self.model(script),
            name=script.name,
            tools=tools,
            output_type=outputs,
            capabilities=[*ours, *options.pop("capabilities", ())],
            **options,
        )

    async def run(self, agent, prompt, session=None, stream=False):
        if not stream:
            self.result = await agent.run(prompt, conversation_id=session)
            return self.result.output
        async with agent.run_stream(prompt, conversation_id=session) as streamed:
            return await streamed.get_output()

    async def resume(self, agent, approved, session):
        [call] = self.result.output.approvals
        answer = approved or pydantic_ai.ToolDenied("not now")
        results = pydantic_ai.DeferredToolResults(approvals={call.tool_call_id: answer})
        history = self.result.all_messages()
        return (await agent.run(message_history=history, deferred_tool_results=results)).output


class ScriptedChat(GenericFakeChatModel):
    script: object
    model_name: str

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    async def _step(self, messages):
        own = [m for m in messages if isinstance(m, AIMessage) and m.name == self.script.name]
        results = [m.text for m in messages if isinstance(m, ToolMessage)]
        reply = await self.script.reply(len(own), results)
        calls = [] if isinstance(reply, str) else reply
        cached = {"cache_read": USAGE["cache_read"], "cache_creation": USAGE["cache_write"]}
        tokens = {"input_tokens": USAGE["input"], "output_tokens": USAGE["output"]}
        return {
            "content": "" if calls else reply,
            "tool_calls": [{"id": i, "name": n, "args": {"text": text}} for i, n, text in calls],
            "usage_metadata": {**tokens, "total_tokens": 107, "input_token_details": cached},
        }

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(**await self._step(messages)))]
        )

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        fields = await self._step(messages)
        for letter in fields.pop("content"):
            yield ChatGenerationChunk(message=AIMessageChunk(letter))
        yield ChatGenerationChunk(message=AIMessageChunk("", **fields))


class LangChain:
    host = "langchain"

    def __init__(self, runtime):
        self.callbacks = [callback(runtime)] if runtime else []

    def model(self, script):
        return ScriptedChat(messages=iter(()), script=script, model_name=script.model)

    def build(self, script):
        tool = functools.partial(StructuredTool.from_function, description="A tool.")
        tools = [
            tool(coroutine=recovering(one, ToolException), handle_tool_error=True)
            for one in script.tools
        ]
        if other := script.delegate or script.hand_off:
            inner = self.build(other)

            async def call(text: str):
                if script.hand_off:
                    return Command(goto=other.name, graph=Command.PARENT)
                return (await inner.ainvoke({"messages": [("user", text)]}))["messages"][-1].text

            tools.append(tool(coroutine=call, name=other.name))
        asking = HumanInTheLoopMiddleware(dict.fromkeys(script.approve, True))
        agent = create_agent(
            self.model(script),
            tools,
            name=script.name,
            middleware=[asking] if script.approve else [],
            checkpointer=InMemorySaver() if script.approve else None,
        )
        if not script.hand_off:
            return agent
        graph = StateGraph(MessagesState).add_node(script.name, agent).add_node(other.name, inner)
        return graph.add_edge(START, script.name).compile(name="team")

    def config(self, session):
        return {
            "callbacks": self.callbacks,
            "configurable": {"thread_id": session} if session else {},
        }

    async def run(self, agent, prompt, session=None, stream=False):
        given = {"messages": [("user", prompt)]}
        if not stream:
            return (await agent.ainvoke(given, self.config(session)))["messages"][-1].text
        chunks = agent.astream(given, self.config(session), stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in chunks if isinstance(chunk, AIMessage)])

    async def resume(self, agent, approved, session):
        decision = {"type": "approve"} if approved else {"type": "reject", "message": "not now"}
        state = await agent.ainvoke(Command(resume={"decisions": [decision]}), self.config(session))
        return state["messages"][-1].text


class OpenAIAgents:
    host = "openai-agents"

    def __init__(self, runtime):
        self.runtime = runtime

    def hooks(self, session=None):
        return hooks(self.runtime, session_id=session) if self.runtime else None

    def model(self, script):
        ids = {call[0] for step in script.steps if isinstance(step, list) for call in step}

        async def respond(call):
            outputs = [item for item in call.input if item.get("type") == "function_call_output"]
            answered = {item["call_id"] for item in outputs} & ids
            number = sum(isinstance(step, list) and step[0][0] in answered for step in script.steps)
            reply = await script.reply(number, [str(item["output"]) for item in outputs])
            if isinstance(reply, str):
                return [agents.testing.assistant_message(reply)]
            key = {script.delegate.name: "input"} if script.delegate else {}
            return [
                agents.testing.function_call(name, {key.get(name, "text"): text}, call_id=id)
                for id, name, text in reply
            ]

        cached = InputTokensDetails(
            cached_tokens=USAGE["cache_read"], cache_write_tokens=USAGE["cache_write"]
        )
        usage = agents.Usage(1, USAGE["input"], cached, USAGE["output"])
        steps = [agents.testing.ModelStep.respond(respond)] * 1000
        model = agents.testing.ScriptedModel(steps, default_usage=usage)
        model.model = script.model
        return model

    def build(self, script, guarded=True):
        def explain(context, error):
            if not isinstance(error, Recoverable):
                raise error
            return str(error)

        tools = [
            agents.function_tool(
                tool, failure_error_function=explain, needs_approval=tool.__name__ in script.approve
            )
            for tool in script.tools
        ]
        agent = agents.Agent(script.name, model=self.model(script), tools=tools)
        if other := script.delegate:
            inner = self.build(other, guarded=False)
            agent.tools.append(inner.as_tool(other.name, "An agent.", hooks=self.hooks()))
        if other := script.hand_off:
            inner = self.build(other, guarded=False)
            agent = dataclasses.replace(
                agent, handoffs=[agents.handoff(inner, tool_name_override=other.name)]
            )
        return guard(agent) if self.runtime and guarded else agent

    async def run(self, agent, prompt, session=None, stream=False):
        async with self.hooks(session) or contextlib.nullcontext() as observed:
            if stream:
                self.result = agents.Runner.run_streamed(agent, prompt, hooks=observed)
                async for _ in self.result.stream_events():
                    pass
                return self.result.final_output
            self.result = result = await agents.Runner.run(agent, prompt, hooks=observed)
            return result.final_output

    async def resume(self, agent, approved, session):
        state, [item] = self.result.to_state(), self.result.interruptions
        if approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message="not now")
        return await self.run(agent, state, session)


RIGS = [PydanticAI, LangChain, OpenAIAgents]
