"""Observe LangChain and LangGraph: `agent.invoke(x, {"callbacks": [callback(runtime)]})`."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any
from uuid import UUID

from observers.events.types import Asks
from observers.frameworks import needs_extra, shapes
from observers.frameworks.run import Run, caller
from observers.frameworks.session import find_session
from observers.frameworks.shapes import OK, CallResult, Message, ToolRequest
from observers.frameworks.steps import Abandoned, Refused, Steps, adrive, drive

with needs_extra("langchain"):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import BaseMessage, ToolMessage
    from langchain_core.outputs import LLMResult
    from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
    from langgraph.errors import GraphBubbleUp, ParentCommand
    from langgraph.prebuilt.tool_node import ToolInvocationError
    from langgraph.types import Command

    from observers.frameworks import langchain_data as data

if TYPE_CHECKING:
    from observers import Runtime

__all__ = ["callback"]

HOST = "langchain"


def callback(runtime: "Runtime", *, session_id: str | None = None) -> BaseCallbackHandler:
    """Return a callback handler that emits each run's events, and obeys `runtime`'s host hooks.

    The session is the run's `thread_id`, unless `session_id` is given. One handler serves any
    number of runs at once, sync or async.
    """
    return _Handler(_RunTree(runtime, session_id))


class _LangChainDenial(Refused, ToolInvocationError):
    """The one kind of exception that every `ToolNode` hands to the model by default."""

    def __init__(self, reason: str) -> None:
        Exception.__init__(self, reason)
        self.reason = self.message = reason

    def __repr__(self) -> str:
        return f"Denied({self.reason!r})"


@dataclass
class _GraphNode:
    """A chain, model call or tool that is running, and the agent that it is part of."""

    run: Run
    root: UUID
    agent_name: str | None
    #: Whether the agent began with this node, and so ends with it.
    owns: bool = False
    in_tool: bool = False
    paused: bool = False


class _RunTree:
    """Follows LangChain's tree of runs, in which every graph node is a chain."""

    def __init__(self, runtime: "Runtime", session_id: str | None) -> None:
        self.runtime, self._session_id = runtime, session_id
        self._nodes: dict[UUID, _GraphNode] = {}

    def chain_start(self, serialized: object, inputs: Any, **details: Any) -> Steps:
        node = self._enter(details, may_be_agent=True)
        if node.owns:
            yield from self._begin(node, details, data.prompt(inputs))
            if isinstance(inputs, Command) and inputs.resume is not None and not node.run.parent:
                yield from self._resume(node.run, inputs.resume)

    def chain_end(self, outputs: object, *, run_id: UUID, **details: Any) -> Steps:
        if node := self._nodes.pop(run_id, None):
            if node.paused:
                yield from self._leave(node, CallResult("interrupted"))
            elif node.owns:
                yield from self._leave(node, OK, data.main_value(outputs))

    def chat_start(self, serialized: Any, batch: list[list[BaseMessage]], **details: Any) -> Steps:
        messages = shapes.messages(data.message, batch[0])
        yield from self._begin_model(serialized, messages, details, batch[0])

    def llm_start(self, serialized: Any, prompts: list[str], **details: Any) -> Steps:
        yield from self._begin_model(serialized, [shapes.message("user", prompts[0])], details, [])

    def llm_end(self, result: LLMResult, *, run_id: UUID, **details: Any) -> Steps:
        if node := self._nodes.get(run_id):
            reply = data.reply(result)
            yield from node.run.end_model(run_id, reply, step=not node.in_tool)
            self._nodes.pop(run_id, None)
            yield from self._leave(node, OK, reply.text)

    def tool_start(self, serialized: Mapping[str, Any], text: str, **details: Any) -> Steps:
        node, inputs = self._enter(details), details.get("inputs")
        node.in_tool = True
        arguments = {"input": text} if inputs is None else shapes.arguments_of(inputs)
        call = ToolRequest(details.get("tool_call_id"), serialized["name"], arguments)
        if node.owns:
            yield from self._begin(node, details, None)
        yield from self._guarded(node, details, node.run.begin_tool(details["run_id"], call))

    def tool_end(self, output: object, *, run_id: UUID, **details: Any) -> Steps:
        if node := self._nodes.pop(run_id, None):
            outcome, result = data.tool_result(output)
            yield from node.run.end_tool(run_id, outcome, result, **data.shell_fields(output))
            yield from self._leave(node, OK, result)

    def retriever_start(self, serialized: object, query: str, **details: Any) -> Steps:
        # It has no event, but what it calls must be able to find the run.
        node = self._enter(details)
        if node.owns:
            yield from self._begin(node, details, query)

    def error(self, error: BaseException, *, run_id: UUID, **details: Any) -> Steps:
        if node := self._nodes.pop(run_id, None):
            # A hand-off and a question for a person both travel up the graph as exceptions.
            outcome = (
                OK if isinstance(error, ParentCommand) else CallResult.of(error, (GraphBubbleUp,))
            )
            yield from node.run.end_tool(run_id, outcome)
            yield from self._leave(node, outcome)

    def interrupt(self, event: GraphInterruptEvent) -> Steps:
        node = self._nodes.get(event.run_id) if event.run_id else None
        if node is None or not node.owns or node.run.parent:
            return
        node.paused = True
        pending = node.run.unanswered()
        for interrupt in event.interrupts:
            questions = data.questions(interrupt.value, pending)
            node.run.session.waiting[interrupt.id] = [call for call, _ in questions]
            for call, reason in questions:
                yield from node.run.ask(call, reason)

    def _resume(self, run: Run, resume: object) -> Steps:
        waiting = run.session.waiting
        answers: Mapping[str, object] = {next(iter(waiting), ""): resume}
        if isinstance(resume, Mapping) and not waiting.keys().isdisjoint(resume):
            answers = resume
        for question, answer in answers.items():
            # Another process may have asked, and then we know the decision but not the call.
            asked = waiting.pop(question, [])
            calls = chain(asked, repeat(None))
            for call, (decision, reason) in zip(calls, data.decisions(answer), strict=False):
                answered = asked == [None] or (not asked and decision == "unknown")
                asks: Asks = "question" if answered else "permission"
                yield from run.resolve(call, decision, reason, asks)

    def _enter(self, details: Mapping[str, Any], may_be_agent: bool = False) -> _GraphNode:
        run_id, metadata = details["run_id"], details.get("metadata") or {}
        parent = self._nodes.get(details.get("parent_run_id"))  # type: ignore[arg-type]
        name = metadata.get("lc_agent_name")
        if parent is None:
            if outer := caller(self.runtime):
                run = outer.child(str(run_id))
            else:
                session_id = self._session_id or metadata.get("thread_id")
                run = Run(self.runtime, find_session(self.runtime, HOST, session_id), str(run_id))
            node = _GraphNode(run, run_id, name, owns=True)
        elif may_be_agent and (parent.in_tool or name not in (None, parent.agent_name)):
            run = parent.run.child(str(run_id), takes_over=not parent.in_tool)
            node = _GraphNode(run, parent.root, name, owns=True)
        else:
            node = _GraphNode(parent.run, parent.root, parent.agent_name, in_tool=parent.in_tool)
        self._nodes[run_id] = node
        return node

    def _leave(self, node: _GraphNode, outcome: CallResult, response: object = None) -> Steps:
        if node.owns:
            if node.run.id == str(node.root):
                for run_id, other in self._nodes.copy().items():
                    if other.root == node.root:
                        self._nodes.pop(run_id, None)
            yield from node.run.end(outcome, response)

    def _begin(self, node: _GraphNode, details: Mapping[str, Any], prompt: str | None) -> Steps:
        name = details.get("name") or node.agent_name
        yield from self._guarded(node, details, node.run.begin(name, prompt))

    def _begin_model(
        self,
        serialized: Mapping[str, Any] | None,
        messages: list[Message],
        details: Mapping[str, Any],
        originals: list[BaseMessage],
    ) -> Steps:
        node = self._enter(details)
        if node.owns:
            yield from self._begin(node, details, messages[-1]["content"] if messages else None)
        for original in originals:
            if isinstance(original, ToolMessage) and original.status == "error":
                yield from node.run.refuse_call(original.tool_call_id, str(original.text))
        steps = node.run.begin_model(
            details["run_id"],
            data.model_name(serialized, details),
            (details.get("metadata") or {}).get("ls_provider"),
            messages,
            data.tool_names(details),
            step=not node.in_tool,
            terms=data.terms(details, originals),
        )
        yield from self._guarded(node, details, steps)

    def _guarded(self, node: _GraphNode, details: Mapping[str, Any], steps: Steps) -> Steps:
        """Run a start, and end it if it is stopped: LangChain then reports no end."""
        try:
            yield from steps
        except (Refused, Abandoned) as stop:
            self._nodes.pop(details["run_id"], None)
            yield from self._leave(node, CallResult.of(stop, (Abandoned,)))
            raise


def _callback(step: Callable[..., Steps]) -> Any:
    """Return a handler method that is async for LangChain's async runs and sync for the others.

    Neither kind works alone. Sync ones would block the loop's executor on a rate limit, and
    a sync run swallows the exceptions of async ones, and with them every denial.
    """

    def pick(handler: "_Handler") -> Callable[..., Any]:
        hooks = handler.tree.runtime.hooks

        def call(*args: Any, **kwargs: Any) -> None:
            try:
                drive(hooks, step(handler.tree, *args, **kwargs))
            except Refused as refusal:
                raise _LangChainDenial(refusal.reason) from None

        async def acall(*args: Any, **kwargs: Any) -> None:
            try:
                await adrive(hooks, step(handler.tree, *args, **kwargs))
            except Refused as refusal:
                raise _LangChainDenial(refusal.reason) from None

        # A running loop would not tell them apart: notebooks call `invoke` inside one.
        return acall if sys._getframe(1).f_code.co_flags & inspect.CO_COROUTINE else call

    return property(pick)


class _Handler(GraphCallbackHandler):
    # Only a denial is ever raised.
    raise_error = True

    def __init__(self, tree: _RunTree) -> None:
        self.tree = tree

    @property
    def run_inline(self) -> bool:  # type: ignore[override]
        """Run in the run's own task, so that it cannot be cancelled between us and the operation.

        Not at a model's start: a denial there would leave other handlers' calls never awaited.
        """
        return sys._getframe(1).f_code.co_name not in ("on_chat_model_start", "on_llm_start")

    def __deepcopy__(self, memo: object) -> "_Handler":
        return self

    on_chain_start = _callback(_RunTree.chain_start)
    on_chain_end = on_retriever_end = _callback(_RunTree.chain_end)
    on_chat_model_start = _callback(_RunTree.chat_start)
    on_llm_start = _callback(_RunTree.llm_start)
    on_llm_end = _callback(_RunTree.llm_end)
    on_tool_start = _callback(_RunTree.tool_start)
    on_tool_end = _callback(_RunTree.tool_end)
    on_retriever_start = _callback(_RunTree.retriever_start)
    on_chain_error = on_llm_error = on_tool_error = on_retriever_error = _callback(_RunTree.error)
    on_interrupt = _callback(_RunTree.interrupt)
