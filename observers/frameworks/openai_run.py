"""Following one `Runner.run`, to which the SDK gives no id and, if it fails, no end."""

import weakref
from typing import TYPE_CHECKING, Any

from agents import Agent, ModelResponse, RunConfig, RunContextWrapper, Tool
from agents.exceptions import InputGuardrailTripwireTriggered

from observers import events
from observers.frameworks import openai_data as data
from observers.frameworks import shapes
from observers.frameworks.run import Run
from observers.frameworks.shapes import OK, CallResult, ToolRequest
from observers.frameworks.steps import Refused, Steps

if TYPE_CHECKING:
    from observers import Runtime

Context = RunContextWrapper[Any]

_MODEL = object()
# Shared by all hooks objects, as a guardrail or an agent used as a tool has none of its own.
_live: dict[int, "Tracked"] = {}


def _identity(context: Context) -> object:
    # Each callback gets a context of its own. Their approvals are the one thing that all of a
    # run's contexts share and a nested run's do not.
    return getattr(context, "_approvals", context.usage)


def find(context: Context) -> "Tracked | None":
    """Return the unfinished run that a callback's context belongs to."""
    return _live.get(id(_identity(context)))


def claim(context: Context, agent: Agent[Any]) -> "Tracked | None":
    """Return the sub-agent that an `as_tool` call began, if `context` is that agent's own run."""
    waiting = [
        delegate
        for outer in list(_live.values())
        if outer.usage and outer.usage() is context.usage
        for delegate in outer.delegates.values()
        if delegate.usage is None and delegate.name == agent.name
    ]
    prompt = data.prompt(context) if waiting else None
    return max(waiting, key=lambda delegate: delegate.prompt == prompt, default=None)


def sweep(runtime: "Runtime") -> Steps:
    """Complete the runs that failed outside any `with`, once nobody holds their state."""
    for tracked in list(_live.values()):
        if tracked.run.runtime is runtime and tracked.usage and tracked.usage() is None:
            yield from tracked.close(None)


class Tracked:
    """A run, whose `current` agent changes with each hand-off."""

    def __init__(self, run: Run, name: str, prompt: str | None) -> None:
        self.run = self.current = run
        self.name, self.prompt = name, prompt
        self.usage: weakref.ref[Any] | None = None
        #: The agents that are running as tools, and what tools have raised, by call id.
        self.delegates: dict[object, Tracked] = {}
        self.raised: dict[object, Exception] = {}
        self.ended = False
        self._identity: object = None
        self._agent: Agent[Any] | None = None

    def attach(self, context: Context) -> None:
        self._identity, self.usage = _identity(context), weakref.ref(context.usage)
        _live[id(self._identity)] = self

    def was(self, context: Context) -> bool:
        """Say whether `context` belongs to this run, even if we have ended it."""
        return self._identity is _identity(context)

    def hand_off(self, agent: Agent[Any]) -> Steps:
        if self.current is self.run:
            yield from self.run.end_iteration(OK)
        else:
            yield from self.current.end(OK)
        self.current = self.run.child(takes_over=True)
        yield from self.current.begin(agent.name, None)

    def begin_model(
        self,
        context: Context,
        agent: Agent[Any],
        instructions: str | None,
        items: list[Any],
        run_config: RunConfig | None,
    ) -> Steps:
        self._agent = agent
        # A tool that is still open was stopped by a guardrail that ran after ours.
        yield from self.current.abandon(CallResult("unknown"))
        messages = shapes.messages(data.message, items)
        for call, answer in shapes.just_answered(messages):
            if call.id and context.is_tool_approved(call.name, call.id) is False:
                yield from self.current.resolve(call, "denied", answer)
        system = [shapes.message("system", instructions)] if instructions else []
        tools = [tool.name for tool in agent.tools]
        model, provider = data.model(agent, run_config)
        yield from self.current.begin_model(
            _MODEL, model, provider, system + messages, tools, terms=data.terms(agent, run_config)
        )

    def end_model(self, response: ModelResponse) -> Steps:
        yield from self.current.end_model(_MODEL, data.reply(response))

    def begin_tool(self, context: Context, tool: Tool | None) -> Steps:
        key, run = data.key(context, tool), self.current
        if key in run.starts:  # Our guardrail began it.
            return
        call, kind = data.tool_call(context, tool, run.pending.values())
        if call.id and context.is_tool_approved(call.name, call.id):
            yield from run.resolve(call, "allowed")
        yield from run.begin_tool(key, call, kind)
        if name := data.agent_name(tool):
            prompt = shapes.text_of(call.arguments.get("input", call.arguments))
            delegate = Tracked(run.child(), name, prompt)
            try:
                yield from delegate.run.begin(delegate.name, prompt)
            except Refused as refusal:
                yield from run.end_tool(key, CallResult.of(refusal))
                raise
            self.delegates[key] = delegate

    def end_tool(self, context: Context, tool: Tool, result: object) -> Steps:
        key = data.key(context, tool)
        raised = self.raised.pop(key, None)
        outcome = CallResult.of(raised) if raised else data.outcome(context, tool, result)
        if delegate := self.delegates.pop(key, None):
            yield from delegate.end(outcome, result if outcome is OK else None)
        start = self.current.starts.of(events.BeforeToolExecution).get(key)
        fields = data.shell_fields(tool, result, start and start.command)
        yield from self.current.end_tool(key, outcome, result, **fields)

    def end(self, outcome: CallResult, output: object = None) -> Steps:
        self._forget()
        error = outcome.exception
        # An input guardrail trips beside the model call, which is cut short and has not failed.
        if outcome.status == "error" and not isinstance(error, InputGuardrailTripwireTriggered):
            yield from self.current.starts.close(_MODEL, outcome)
            tools = self.current.starts.of(events.BeforeToolExecution)
            named = [
                k for k, tool in tools.items() if data.names_tool(outcome.error, tool.tool_name)
            ]
            failed = named or list(tools)
            if len(failed) == 1:
                cause = error.__cause__ if named and error else None
                yield from self.current.end_tool(
                    failed[0], CallResult.of(cause) if cause else outcome
                )
        yield from self.run.end(outcome, output)

    def close(self, error: BaseException | None) -> Steps:
        """End a run that the SDK never will: it failed, was cancelled, or waits for approval."""
        if self.ended:
            return
        if error is not None:
            yield from self.end(CallResult.of(error))
            return
        waiting = self._waiting()
        for run, call in waiting:
            yield from run.ask(call, inferred=True)
        yield from self.end(CallResult("interrupted" if waiting else "unknown", inferred=True))

    def _waiting(self) -> list[tuple[Run, ToolRequest]]:
        if self._agent is None or _MODEL in self.current.starts or not self.run.is_open:
            return []
        asks = {tool.name: getattr(tool, "needs_approval", False) for tool in self._agent.tools}
        from_server = bool(self._agent.mcp_servers)
        own = [call for call in self.current.pending.values() if asks.get(call.name, from_server)]
        nested = [pair for delegate in self.delegates.values() for pair in delegate._waiting()]
        return [(self.current, call) for call in own] + nested

    def _forget(self) -> None:
        if not self.ended:
            # A stream's task may still be waiting for a hook, and will report nothing more.
            self.ended = self.run.starts.sealed = self.current.starts.sealed = True
            _live.pop(id(self._identity), None)
        for delegate in self.delegates.values():
            delegate._forget()
