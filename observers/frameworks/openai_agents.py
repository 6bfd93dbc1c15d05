"""Observe the OpenAI Agents SDK: `Runner.run(agent, x, hooks=hooks(runtime))`."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar

from observers.frameworks import needs_extra
from observers.frameworks.run import CALLER, Run, caller
from observers.frameworks.session import find_session
from observers.frameworks.shapes import OK, CallResult
from observers.frameworks.steps import Refused, Steps, adrive, drive
from observers.util import log

with needs_extra("openai-agents"):
    import agents
    from agents import Agent, FunctionTool, ModelResponse, RunConfig, Tool
    from agents import tool as tools

    from observers.frameworks import openai_data as data
    from observers.frameworks.openai_run import Context, Tracked, claim, find, sweep

if TYPE_CHECKING:
    from observers import Runtime

__all__ = ["Hooks", "guard", "hooks"]

HOST = "openai-agents"

A = TypeVar("A", bound=Agent[Any])


def hooks(
    runtime: "Runtime", *, session_id: str | None = None, run_config: RunConfig | None = None
) -> "Hooks":
    """Return run hooks that emit each run's events, and obey `runtime`'s host hooks.

    Each run is a session of its own unless `session_id` is given. The SDK shows hooks no
    `RunConfig`, so pass it here too if it sets the model.
    """
    return Hooks(runtime, session_id, run_config)


def guard(agent: A) -> A:
    """Let a host hook deny one tool call, and tell the model why, where it would end the run.

    Adds an input guardrail to the function tools and MCP servers of `agent` and of the agents
    that it uses, and has a `failure_error_function` report its exception. Neither does anything
    in a run that is not observed. Returns `agent`.
    """
    found: list[Agent[Any]] = [agent]
    for one in found:
        owned: list[Any] = [tool for tool in one.tools if isinstance(tool, FunctionTool)]
        for target in (*owned, *one.mcp_servers):
            guardrails = target.tool_input_guardrails or []
            if _GUARDRAIL not in guardrails:
                target.tool_input_guardrails = [*guardrails, _GUARDRAIL]
                if isinstance(target, FunctionTool):
                    _report_failures(target)
        for other in data.agents_used_by(one):
            if all(other is not known for known in found):
                found.append(other)
    return agent


class _OpenAIDenial(Refused, agents.AgentsException):
    """The SDK passes its own exceptions on as they are, and wraps any other."""


@dataclass
class _Block:
    """A `with` block, and the runs that began inside it."""

    hooks: "Hooks"
    outer: "_Block | None"
    runs: list[Tracked] = field(default_factory=list)
    left: bool = False


_BLOCK: ContextVar[_Block | None] = ContextVar("observers_block", default=None)


class Hooks(agents.RunHooks[Any]):
    """Run hooks for any number of runs at once, and a context manager, sync or async.

    The SDK calls no hook when a run fails, is cancelled or stops for approval. Leaving
    the block completes whatever the runs that began inside it have left open.
    """

    def __init__(
        self, runtime: "Runtime", session_id: str | None, run_config: RunConfig | None
    ) -> None:
        self._runtime, self._session_id, self._run_config = runtime, session_id, run_config

    def __enter__(self) -> Self:
        _BLOCK.set(_Block(self, _BLOCK.get()))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        drive(self._runtime.hooks, _leave_block(error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await adrive(self._runtime.hooks, _leave_block(error))

    async def on_agent_start(self, context: Context, agent: Agent[Any]) -> None:
        await self._start(context, agent, lambda run: ())

    async def on_handoff(
        self, context: Context, from_agent: Agent[Any], to_agent: Agent[Any]
    ) -> None:
        await self._start(context, from_agent, lambda run: run.hand_off(to_agent))

    async def on_llm_start(
        self, context: Context, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        request = (context, agent, system_prompt, input_items, self._run_config)
        await self._start(context, agent, lambda run: run.begin_model(*request))

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: Tool) -> None:
        try:
            await self._start(context, agent, lambda run: run.begin_tool(context, tool))
        except Refused:
            hint = " With `guard(agent)` the model is told, and goes on."
            said = f"denying {tool.name} ended the run."
            log.warn(said + hint if isinstance(tool, FunctionTool) else said)
            raise

    async def on_llm_end(
        self, context: Context, agent: Agent[Any], response: ModelResponse
    ) -> None:
        if run := find(context):
            await adrive(self._runtime.hooks, run.end_model(response))

    async def on_tool_end(
        self, context: Context, agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        if run := find(context):
            await adrive(self._runtime.hooks, run.end_tool(context, tool, result))

    async def on_agent_end(self, context: Context, agent: Agent[Any], output: Any) -> None:
        if run := find(context):
            await adrive(self._runtime.hooks, run.end(OK, output))

    async def _start(
        self, context: Context, agent: Agent[Any], then: Callable[[Tracked], Steps | tuple[()]]
    ) -> None:
        """Run `then`, after starting the run if it is new: a resumed run begins with its tools."""

        def steps() -> Steps:
            yield from self._track(context, agent)
            if run := find(context):
                yield from then(run)

        try:
            await adrive(self._runtime.hooks, steps())
        except Refused as refusal:
            if run := find(context):
                await adrive(self._runtime.hooks, run.end(CallResult.of(refusal)))
            raise _OpenAIDenial(refusal.reason) from None

    def _track(self, context: Context, agent: Agent[Any]) -> Steps:
        if find(context):
            return
        if delegate := claim(context, agent):
            delegate.attach(context)
            return
        block = _BLOCK.get()
        # The tasks of a stream outlive its cancellation. Their turn is complete already.
        late = block is not None and block.left and any(run.was(context) for run in block.runs)
        outer = None if late else caller(self._runtime)
        if outer:
            run = outer.child()
        else:
            run = Run(self._runtime, find_session(self._runtime, HOST, self._session_id))
        tracked = Tracked(run, agent.name, data.prompt(context))
        tracked.attach(context)
        run.silent = late
        if block and not block.left:
            # One block may serve a whole program, so drop the runs that have finished.
            block.runs = [*(other for other in block.runs if not other.ended), tracked]
        yield from sweep(self._runtime)
        yield from run.begin(agent.name, tracked.prompt, lambda: tracked.close(None))


def _leave_block(error: BaseException | None) -> Steps:
    if block := _BLOCK.get():
        _BLOCK.set(block.outer)
        block.left = True
        if block.runs and isinstance(error, agents.OutputGuardrailTripwireTriggered):
            last = block.runs[-1]
            if last.ended:  # The SDK reports the agent's end before it checks the output.
                yield from last.run.fail(CallResult.of(error))
        for run in reversed(block.runs):
            yield from run.close(error)


async def _check(given: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
    context, block = given.context, _BLOCK.get()
    if block and not find(context):
        # A run that resumes after an approval gets here before any of its hooks is called.
        approved = context.is_tool_approved(context.tool_name, context.tool_call_id)
        if approved or any(run.was(context) for run in block.runs):
            await block.hooks.on_agent_start(context, given.agent)
    if run := find(context):
        try:
            await adrive(run.run.runtime.hooks, run.begin_tool(context, data.tool_of(given)))
        except Refused as refusal:
            return agents.ToolGuardrailFunctionOutput.reject_content(refusal.reason)
        # Unlike a hook, a guardrail runs in the task from which the tool is called.
        CALLER.set(run.current)
    return agents.ToolGuardrailFunctionOutput.allow()


_GUARDRAIL: agents.ToolInputGuardrail[Any] = agents.ToolInputGuardrail(_check, "observers")


def _report_failures(tool: FunctionTool) -> None:
    """Record what a tool raises, because its error handler turns that into an ordinary result."""
    handler = tools.resolve_function_tool_failure_error_function(tool)
    if handler is None or handler is tools.default_tool_error_function:
        return

    def reporting(context: Context, error: Exception) -> Any:
        if run := find(context):
            run.raised[data.key(context, tool)] = error
        return handler(context, error)

    tools.set_function_tool_failure_error_function(tool, reporting)
