"""Observe Pydantic AI: `Agent(model, capabilities=[capability(runtime)])`."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from observers import events
from observers.frameworks import needs_extra, shapes
from observers.frameworks.run import CALLER, Run, caller
from observers.frameworks.session import find_session
from observers.frameworks.shapes import OK, CallResult, Message, Reply, Terms, ToolRequest
from observers.frameworks.steps import Refused, Steps, adrive
from observers.util.values import as_text

with needs_extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, RunContext, ToolDefinition, exceptions
    from pydantic_ai import messages as m
    from pydantic_ai.capabilities import (
        AbstractCapability,
        WrapModelRequestHandler,
        WrapOutputProcessHandler,
        WrapRunHandler,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.output import OutputContext
    from pydantic_ai.run import AgentRunResult

if TYPE_CHECKING:
    from observers import Runtime

__all__ = ["capability"]

HOST = "pydantic-ai"

_MODEL, _COMPACTION = object(), object()
#: The run whose output function is executing here: an agent that it runs takes over.
_HANDING_OFF: ContextVar[Run | None] = ContextVar("observers_handing_off", default=None)
_PAUSES = (exceptions.ApprovalRequired, exceptions.CallDeferred, exceptions.RunCancelled)


def capability(runtime: "Runtime", *, session_id: str | None = None) -> AbstractCapability[Any]:
    """Return a capability that emits an agent's events, and obeys `runtime`'s host hooks.

    The session is the run's conversation, unless `session_id` is given. An agent with this
    capability that is run from another's tool is that one's sub-agent.
    """
    return _Observing(runtime, session_id)


@dataclass
class _Observing(AbstractCapability[Any]):
    runtime: "Runtime"
    session_id: str | None
    run: Run = field(init=False, repr=False, compare=False)
    asked: set[str] = field(init=False, repr=False, compare=False, default_factory=set)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    @property
    def has_on_event(self) -> bool:
        """False, because true would turn every model request into a streamed one."""
        return False

    async def for_run(self, ctx: RunContext[Any]) -> "_Observing":
        return replace(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if parent := caller(self.runtime):
            self.run = parent.child(ctx.run_id, takes_over=parent is _HANDING_OFF.get())
        else:
            session = find_session(self.runtime, HOST, self.session_id or ctx.conversation_id)
            self.run = Run(self.runtime, session, ctx.run_id)
        try:
            await self._drive(self._begin(ctx))
            result = await handler()
        except BaseException as error:
            await self._drive(self.run.end(CallResult.of(error, _PAUSES)))
            raise
        await self._drive(self._end(result))
        return result

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> m.ModelResponse:
        try:
            response = await handler(request_context)
        except BaseException as error:
            await self._drive(self.run.starts.close(_MODEL, CallResult.of(error, _PAUSES)))
            raise
        await self._drive(self._end_model(response))
        return response

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Unlike the wrapper above, this runs for each attempt, and knows the model that serves it.
        await self._drive(self._begin_model(request_context))
        return request_context

    async def after_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        response: m.ModelResponse,
    ) -> m.ModelResponse:
        await self._drive(self._end_model(response))
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> m.ModelResponse:
        await self._drive(self.run.starts.close(_MODEL, CallResult.of(error, _PAUSES)))
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        key, token = object(), CALLER.set(self.run)
        try:
            await self._drive(self._begin_tool(key, call, args, ctx.tool_call_approved))
            result = await handler(args)
        except exceptions.SkipToolExecution as skipped:
            await self._drive(self.run.end_tool(key, OK, skipped.result))
            raise
        except BaseException as error:
            await self._drive(self.run.end_tool(key, CallResult.of(_tool_error(error), _PAUSES)))
            if isinstance(error, Refused):
                raise exceptions.ToolFailed(error.reason) from None
            raise
        finally:
            CALLER.reset(token)
        value = result.return_value if isinstance(result, m.ToolReturn) else result
        await self._drive(self.run.end_tool(key, OK, value))
        return result

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        tokens = CALLER.set(self.run), _HANDING_OFF.set(self.run)
        try:
            return await handler(output)
        finally:
            CALLER.reset(tokens[0])
            _HANDING_OFF.reset(tokens[1])

    async def on_event(self, ctx: RunContext[Any], *, event: m.AgentStreamEvent) -> None:
        if isinstance(event, m.CompactionStartEvent):
            try:
                await self._drive(self._begin_compaction(event))
            except Refused as refusal:
                event.cancel(refusal.reason)
        elif isinstance(event, m.CompactionEndEvent):
            # It may arrive only after the model's reply, so it does not time the compaction.
            await self._drive(self.run.starts.close(_COMPACTION, OK, duration_ms=None))
        elif isinstance(event, m.DeferredToolRequestsEvent):
            await self._drive(self._ask(event.requests))

    async def _drive(self, steps: Steps) -> None:
        await adrive(self.runtime.hooks, steps)

    def _begin(self, ctx: RunContext[Any]) -> Steps:
        # A run that resumes after an approval answers the calls that its history ends with.
        replies = [message for message in ctx.messages if isinstance(message, m.ModelResponse)]
        if replies and ctx.prompt is None:
            self.run.pending = {call.id: call for call in _tool_requests(replies[-1])}
        yield from self.run.begin(ctx.agent.name if ctx.agent else None, shapes.text_of(ctx.prompt))

    def _end(self, result: AgentRunResult[Any]) -> Steps:
        if isinstance(result.output, DeferredToolRequests):
            yield from self._ask(result.output)
            yield from self.run.end(CallResult("interrupted"))
        else:
            yield from self.run.end(OK, result.output)

    def _ask(self, requests: DeferredToolRequests) -> Steps:
        for part in requests.approvals:
            if part.tool_call_id not in self.asked:
                self.asked.add(part.tool_call_id)
                yield from self.run.ask(_tool_request(part))

    def _begin_model(self, request: ModelRequestContext) -> Steps:
        # An attempt that is still open was failed or rejected by a capability ahead of us.
        yield from self.run.starts.close(_MODEL, CallResult("error", inferred=True))
        yield from self.run.abandon(CallResult("unknown"))
        for part in request.messages[-1].parts if request.messages else ():
            if isinstance(part, m.ToolReturnPart | m.RetryPromptPart):
                yield from self._emit_skipped_call(part)
        parameters = request.model_request_parameters
        instructions = [
            shapes.message("system", i.content) for i in parameters.instruction_parts or ()
        ]
        yield from self.run.begin_model(
            _MODEL,
            request.model.model_name,
            request.model.system,
            instructions + shapes.messages(_messages, request.messages),
            [tool.name for tool in parameters.function_tools],
            terms=Terms(context_window=request.model.context_window),
        )

    def _emit_skipped_call(self, part: m.ToolReturnPart | m.RetryPromptPart) -> Steps:
        """Emit the events of a call that was denied or failed before it reached its tool."""
        outcome = part.outcome if isinstance(part, m.ToolReturnPart) else "retried"
        if call := self.run.pending.get(part.tool_call_id):
            if outcome == "denied":
                yield from self.run.resolve(call, "denied", as_text(part.content))
            elif outcome in ("failed", "retried"):
                yield from self.run.refuse_call(call.id, as_text(part.content))

    def _end_model(self, response: m.ModelResponse) -> Steps:
        cut_short = response.state == "interrupted"
        yield from self.run.end_model(
            _MODEL, _reply(response), CallResult("interrupted") if cut_short else OK
        )

    def _begin_tool(
        self, key: object, part: m.ToolCallPart, args: dict[str, Any], approved: bool
    ) -> Steps:
        validated = {name: shapes.plain(value) for name, value in args.items()}
        call = ToolRequest(part.tool_call_id, part.tool_name, shapes.arguments_of(validated))
        if approved:
            yield from self.run.resolve(call, "allowed")
        yield from self.run.begin_tool(key, call)

    def _begin_compaction(self, event: m.CompactionStartEvent) -> Steps:
        start = events.BeforeCompaction(
            trigger=event.reason, tokens_before=event.tokens_before, **self.run.ids
        )
        yield from self.run.starts.open(_COMPACTION, start)


def _tool_error(error: BaseException) -> BaseException:
    """Return what the tool itself raised, which the framework wraps on its way to the model."""
    wrapped = isinstance(error, exceptions.ToolRetryError | exceptions.ToolFailedError)
    return error.__cause__ if wrapped and error.__cause__ else error


def _tool_request(part: m.ToolCallPart) -> ToolRequest:
    return ToolRequest(part.tool_call_id, part.tool_name, shapes.arguments_of(part.args))


def _tool_requests(response: m.ModelResponse) -> list[ToolRequest]:
    return [_tool_request(part) for part in response.tool_calls]


def _messages(message: m.ModelMessage) -> Iterator[Message]:
    if isinstance(message, m.ModelResponse):
        yield shapes.message("assistant", message.text, _tool_requests(message))
        return
    for part in message.parts:
        if isinstance(part, m.SystemPromptPart):
            yield shapes.message("system", part.content)
        elif isinstance(part, m.UserPromptPart):
            yield shapes.message("user", part.content)
        elif isinstance(part, m.ToolReturnPart | m.RetryPromptPart):
            content = as_text(shapes.plain(part.content))
            yield shapes.message("tool", content, call_id=part.tool_call_id)


def _reply(response: m.ModelResponse) -> Reply:
    usage, served = response.usage, response.provider_details or {}
    return Reply(
        text=response.text,
        calls=_tool_requests(response),
        model=response.model_name,
        provider=response.provider_name,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=getattr(usage, "cache_write_1h_tokens", None) or None,
        web_searches=usage.details.get("web_search_requests"),
        tier=served.get("speed") or served.get("service_tier"),
        region=served.get("inference_geo"),
    )
