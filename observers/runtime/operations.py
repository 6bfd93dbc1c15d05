"""The parts of a host's loop as context managers, which emit their start and their end."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from observers import events
from observers.errors import Denied, error_fields
from observers.events import Event, build
from observers.events.taxonomy import COMPLETION
from observers.events.types import Status
from observers.runtime import nesting, tool_fields
from observers.runtime.nesting import Block, Progress
from observers.util.values import as_text, freeze

if TYPE_CHECKING:
    from observers.hooks.manager import Decision
    from observers.runtime.api import Runtime


class _Operation:
    """Runs the host hooks on its events. Entering raises `Denied` if one refuses the start.

    For a failure that is not raised, set `error` to a message or an exception, or set `status`.
    After the block, its attributes are as the hooks of its end have modified them.
    """

    # With slots, a misspelt attribute is an error, and not a figure that is silently lost.
    __slots__ = ("_began", "_runtime", "_start", "_status", "error")
    #: The attributes that go on the completion, as its fields of the same names.
    _RESULTS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, runtime: "Runtime", start: type[Event], fields: dict[str, Any]) -> None:
        self._runtime = runtime
        self._start: Any = start(**fields)
        self._began = 0.0
        self.error: str | BaseException | None = None
        self._status: Status | None = None

    @property
    def status(self) -> Status:
        """How it went: what was set or, failing that, what follows from `error`."""
        return self._status or ("ok" if self.error is None else "error")

    @status.setter
    def status(self, status: Status) -> None:
        if status not in get_args(Status):
            choices = ", ".join(get_args(Status))
            raise ValueError(f"{status!r} is not a status. Choose from: {choices}.")
        self._status = status

    def __enter__(self) -> Self:
        return self._begin(self._runtime.check(self._start))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._completing(error) as unsent:
            while unsent:
                self._advance(unsent, self._runtime.check(unsent[0]).event)

    async def __aenter__(self) -> Self:
        return self._begin(await self._runtime.acheck(self._start))

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._completing(error) as unsent:
            while unsent:
                self._advance(unsent, (await self._runtime.acheck(unsent[0])).event)

    def _begin(self, decision: "Decision") -> Self:
        if not decision.allowed:
            raise Denied(decision.reason or "denied by a host hook")
        self._start = decision.event
        self._opened()
        self._began = time.perf_counter()
        return self

    @contextmanager
    def _completing(self, error: BaseException | None) -> Iterator[list[Event]]:
        """Yield the last events. If a hook is interrupted, the rest are still emitted."""
        status, cause = self.status, self.error if error is None else error
        if error is not None and self._status in (None, "ok"):
            status = "error" if isinstance(error, Exception) else "interrupted"
        fields: dict[str, Any] = {}
        if isinstance(cause, BaseException):
            fields = error_fields(cause) | {"exception": cause}
        elif cause is not None:
            fields = {"error": as_text(cause)}
        took = (time.perf_counter() - self._began) * 1000
        results = {name: getattr(self, name) for name in self._RESULTS}
        unsent = self._end_events(status, duration_ms=took, **results, **fields)
        try:
            yield unsent
        finally:
            while unsent:
                self._runtime.emit(unsent[0])
                self._advance(unsent, unsent[0])

    def _advance(self, unsent: list[Event], emitted: Event) -> None:
        """Take the first event off `unsent`. `emitted` is that event as the hooks left it."""
        built = unsent.pop(0)
        if type(built) is COMPLETION.get(type(self._start)):
            for name in (*self._RESULTS, "error", "status"):
                if getattr(emitted, name) is not getattr(built, name):
                    setattr(self, name, getattr(emitted, name))
            unsent += self._events_after(emitted)

    def _block(self) -> Block | None:
        return nesting.block_of(self._runtime, self._start)

    def _opened(self) -> None:
        """Read the start event again, since a host hook may have modified it."""
        raise NotImplementedError

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        return build.completion(self._start, status, **outcome)

    def _events_after(self, completion: Any) -> list[Event]:
        return []


class ToolCall(_Operation):
    """One call of a tool. Set `result` before the block ends.

    `arguments` are the call's, after any host hook has modified them. `output` and `exit_code`
    are read from `result`, unless you set them.
    """

    _RESULTS = ("result", "output", "exit_code")

    def __init__(self, runtime: "Runtime", fields: dict[str, Any]) -> None:
        kind = tool_fields.kind_of(str(fields["tool_name"]))
        known = {"call_id": _new_id("call"), "tool_kind": kind}
        super().__init__(runtime, events.BeforeToolExecution, known | fields)
        self.arguments: Any = fields["arguments"]
        self.result: Any = None
        self.output: str | None = None
        self.exit_code: int | None = None

    def _opened(self) -> None:
        start, block = self._start, self._block()
        self.arguments = start.arguments
        self._iteration = (block.progress.iterations or None) if block else None
        if block and block.progress.tool_calls is not None:
            call = {"id": start.call_id, "name": start.tool_name, "arguments": start.arguments}
            block.progress.tool_calls.append(freeze(call))
        self._edits = self._runtime._tracker.edits.watch(start)
        if self._edits:
            self._runtime._start_nesting()
        self._side_task = nesting.begin_side_task(start)

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        self._side_task.running = False
        failure = outcome.get("exception") or outcome.get("error")
        found = tool_fields.outcome(self._start, status, self.result, failure)
        outcome |= {name: value for name, value in found.items() if outcome[name] is None}
        self.output, self.exit_code = outcome["output"], outcome["exit_code"]
        self._outcome, self._succeeded = outcome, status == "ok"
        return [build.following(self._start, events.AfterToolExecution, status=status, **outcome)]

    def _events_after(self, completion: Any) -> list[Event]:
        after = self._runtime._tracker.edits.finish(self._edits, self._succeeded)
        if completion.status == "error":
            details = {"error_type": self._outcome.get("error_type"), "iteration": self._iteration}
            if completion.error == self._outcome.get("error"):  # A traceback quotes the error.
                details["traceback"] = self._outcome.get("traceback")
            after.append(build.following(completion, events.ToolError, **details))
        return after


class ModelCall(_Operation):
    """One request to a model. Set `response` and what it used before the block ends.

    `model` and `messages` are the request's, after any host hook has modified them.
    """

    __slots__ = _RESULTS = (
        "cache_read_tokens",
        "cache_write_1h_tokens",
        "cache_write_tokens",
        "context_window",
        "host_cost_usd",
        "input_tokens",
        "messages",
        "model",
        "output_tokens",
        "plan_percent",
        "region",
        "response",
        "tier",
        "web_searches",
    )

    def __init__(self, runtime: "Runtime", fields: dict[str, Any]) -> None:
        super().__init__(runtime, events.BeforeModelCall, {"call_id": _new_id("call"), **fields})
        self._opened()
        self.response: Any = None
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cache_read_tokens: int | None = None
        self.cache_write_tokens: int | None = None
        self.cache_write_1h_tokens: int | None = None
        self.web_searches: int | None = None
        self.tier: str | None = None
        self.region: str | None = None
        self.host_cost_usd: float | None = None
        self.context_window: int | None = None
        self.plan_percent: float | None = None

    def _opened(self) -> None:
        self.model: str = self._start.model
        self.messages: Any = self._start.messages

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        switches = []
        if not nesting.in_side_task(self._start):
            switches = self._runtime._tracker.switches.use(self._start, as_text(self.model))
        return [*switches, *super()._end_events(status, **outcome)]


class IterationBlock(_Operation):
    """One model step and its tools. Set `response` before the block ends.

    `number` counts from 1 in each turn or sub-agent. `tool_calls` collects the tool blocks inside.
    """

    __slots__ = ("_progress", "messages", "number", "response", "tool_calls")
    _RESULTS = ("response", "tool_calls")

    def __init__(self, runtime: "Runtime", fields: dict[str, Any]) -> None:
        block = nesting.block_of(runtime, events.BeforeIteration(**fields))
        self._progress = block.progress if block else Progress()
        self.number: int | None = fields.get(
            "iteration", next(self._progress.iteration_numbers) if block else None
        )
        super().__init__(runtime, events.BeforeIteration, fields | {"iteration": self.number})
        self.messages: Any = fields["messages"]
        self.response: Any = None
        self.tool_calls: list[dict[str, Any]] = []

    def _opened(self) -> None:
        self.messages = self._start.messages
        self._progress.tool_calls = self.tool_calls

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        self._progress.tool_calls = None
        return super()._end_events(status, **outcome)


class CompactionBlock(_Operation):
    """One compaction of the conversation. Set `tokens_after` before the block ends."""

    __slots__ = ("_side_task", "tokens_after", "tokens_before")
    _RESULTS = ("tokens_before", "tokens_after")

    def __init__(self, runtime: "Runtime", fields: dict[str, Any]) -> None:
        super().__init__(runtime, events.BeforeCompaction, fields)
        self.tokens_before: int | None = None
        self.tokens_after: int | None = None

    def _opened(self) -> None:
        self.tokens_before, self.tokens_after = self._start.tokens_before, self._start.tokens_after
        self._side_task = nesting.begin_side_task(self._start)

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        self._side_task.running = False
        return super()._end_events(status, **outcome)


class _AgentBlock(_Operation):
    """An agent's work on a prompt. `prompt` is as any host hook has modified it."""

    __slots__ = ("_progress", "id", "prompt", "response")
    _RESULTS: ClassVar[tuple[str, ...]] = ("response",)

    def __init__(
        self, runtime: "Runtime", start: type[Event], fields: dict[str, Any], of: str
    ) -> None:
        self.id: str = fields.get(f"{of}_id") or _new_id(of)
        super().__init__(runtime, start, fields | {f"{of}_id": self.id})
        self.prompt: Any = fields["prompt"]
        self.response: Any = None
        self._progress = Progress()

    def _opened(self) -> None:
        self.prompt = self._start.prompt
        nesting.enter(Block(self._runtime, self._start, self._progress))

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        nesting.leave(self._start)
        return super()._end_events(status, **outcome)


class SubAgentBlock(_AgentBlock):
    """One run of a sub-agent. Set `response` before the block ends."""

    __slots__ = ()

    def __init__(self, runtime: "Runtime", fields: dict[str, Any]) -> None:
        block = nesting.block_of(runtime, events.BeforeSubAgentExecution(**fields))
        parent = {"parent_agent_id": block.start.agent_id if block else None}
        super().__init__(runtime, events.BeforeSubAgentExecution, parent | fields, "agent")


class TurnBlock(_AgentBlock):
    """One prompt and its answer. Set `response` before the block ends.

    Its tokens are those of its model calls. With no iteration blocks, each reply is an iteration.
    """

    __slots__ = ("background_tasks",)
    _RESULTS = ("response", "background_tasks")

    def __init__(self, runtime: "Runtime", fields: dict[str, Any]) -> None:
        super().__init__(runtime, events.BeforeConversationTurn, fields, "turn")
        self.background_tasks: int | None = None

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        progress = self._progress
        if progress.usage:
            totals = map(sum, zip(*progress.usage, strict=True))
            outcome["input_tokens"], outcome["output_tokens"] = totals
        outcome["iterations"] = progress.iterations or progress.replies or None
        outcome["iteration"] = progress.iterations or None
        failure = build.following(self._start, events.AgentError, **outcome)
        end = super()._end_events(status, **outcome)
        return [failure, *end] if status == "error" else end


class SessionBlock(_Operation):
    """One conversation. It ends with the reason `exit`, or else its status."""

    __slots__ = ("id",)

    def __init__(
        self, runtime: "Runtime", session_id: str | None, fields: dict[str, Any], root: str | None
    ) -> None:
        from observers.util import identity

        self.id = session_id or _new_id("session")
        branch = identity.branch(root) if root else None
        known = {"user": identity.user(), "machine": identity.machine(), "branch": branch}
        super().__init__(runtime, events.SessionStart, known | fields | {"session_id": self.id})

    def _opened(self) -> None:
        nesting.enter(Block(self._runtime, self._start, Progress()))

    def _end_events(self, status: Status, **outcome: Any) -> list[Event]:
        nesting.leave(self._start)
        reason = "exit" if status == "ok" else status
        kinds = (events.BeforeSessionEnd, events.SessionEnd)
        return [build.following(self._start, kind, reason=reason) for kind in kinds]


def _new_id(of: str) -> str:
    return f"{of}-{os.urandom(8).hex()}"
