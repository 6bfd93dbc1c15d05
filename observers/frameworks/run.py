"""One agent's run. Adapters report what their framework did, and `Run` emits the events."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from observers import events
from observers.errors import error_fields
from observers.events import BeforeToolExecution, Event, build
from observers.events.types import Asks
from observers.frameworks.session import Models, SessionMemory, new_id
from observers.frameworks.shapes import OK, CallResult, Message, Reply, Terms, ToolRequest, plain
from observers.frameworks.steps import Abandoned, Refused, Steps
from observers.runtime import tool_fields
from observers.runtime.edits import Edit
from observers.util import log

if TYPE_CHECKING:
    from observers import Runtime

_once = log.Once()

#: The run whose tool is executing here, which makes any run that begins here its sub-agent.
CALLER: ContextVar["Run | None"] = ContextVar("observers_caller", default=None)

_RUN, _ITERATION = object(), object()
_END_NOT_REPORTED = CallResult("unknown", inferred=True)
_CALLS = (events.BeforeModelCall, events.BeforeToolExecution, events.BeforeCompaction)


class _OpenStarts:
    """One agent's Before events that have no completion yet. Each is completed exactly once.

    It takes no lock. Whoever pops a start completes it, and that is atomic.
    """

    def __init__(self, output: Callable[[Event], None], runtime: "Runtime") -> None:
        self._output, self._runtime = output, runtime
        #: Set once nothing can complete a start. Hooks can still deny one, but it is not emitted.
        self.sealed = False
        self._open: dict[Hashable, tuple[Event, float]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._open

    def of(self, *kinds: type[Event]) -> dict[Hashable, Any]:
        """Return the open starts of these kinds by key, oldest first."""
        return {key: start for key, (start, _) in self._open.copy().items() if type(start) in kinds}

    def emit(self, event: Event) -> Steps:
        """Emit an event that cannot be denied, and then run its hooks."""
        priced = self._runtime._priced_for_hooks(event)
        self._output(event)
        decision = yield priced
        if decision is not None:
            _warn_if_modified(priced, decision.event)

    def open(self, key: Hashable, start: Event) -> Steps:
        """Run the hooks of `start` and emit it. If they deny it, complete it and raise."""
        decision = yield start
        if decision is None:
            raise Abandoned
        _warn_if_modified(start, decision.event)
        if decision.results:  # The wait for a rate limit is no part of the call.
            start = replace(start, timestamp=datetime.now(UTC))
        if not self.sealed:
            self._open[key] = start, time.perf_counter()
            self._output(start)
        if decision.reason is not None:
            yield from self.emit(build.resolution(start, "denied", decision.reason))
            yield from self.close(key, CallResult("denied", decision.reason))
            raise Refused(decision.reason)

    def close(self, key: Hashable, outcome: CallResult, **fields: Any) -> Steps:
        """Complete the start under `key`, if it is still open."""
        if opened := self._open.pop(key, None):
            start, began = opened
            # With an unknown status, it may have ended long before we noticed.
            known = outcome.status != "unknown"
            milliseconds = (time.perf_counter() - began) * 1000 if known else None
            yield from self.complete(start, outcome, **{"duration_ms": milliseconds} | fields)

    def complete(self, start: Event, outcome: CallResult, **fields: Any) -> Steps:
        """Emit the completion of `start` with those `fields` that it has, and any `ToolError`."""
        fields |= {"error": outcome.error, "inferred": outcome.inferred or start.inferred}
        if type(start) is BeforeToolExecution:
            failure = outcome.exception or outcome.error
            found = tool_fields.outcome(start, outcome.status, fields.get("result"), failure)
            fields = found | fields
            if outcome.status == "error":
                fields |= _error_fields(outcome)
        for event in build.completion(start, outcome.status, **fields):
            yield from self.emit(event)


def _warn_if_modified(event: Event, decided: Event) -> None:
    # Observers must see what really ran, and no framework lets a callback change that.
    if decided is not event:
        name = type(event).__name__
        _once.warn(f"a host hook modified {name}, but an adapter can only deny or delay it")


def _error_fields(outcome: CallResult) -> dict[str, Any]:
    """Return the fields with which the error events describe `outcome`."""
    return error_fields(outcome.exception) if outcome.exception else {"error": outcome.error}


class Run:
    """A turn or, with a `parent`, a sub-agent. Methods that begin something raise on a denial.

    A sub-agent that `takes_over`, as in a hand-off, carries on its parent's iterations and model.
    """

    def __init__(
        self,
        runtime: "Runtime",
        session: SessionMemory,
        id: str | None = None,
        parent: "Run | None" = None,
        takes_over: bool = False,
    ) -> None:
        self.runtime, self.session, self.parent = runtime, session, parent
        self.id = id or new_id()
        self.starts = _OpenStarts(self._emit, runtime)
        #: The calls in the latest reply that have not begun, by id.
        self.pending: dict[str | None, ToolRequest] = {}
        #: Set to run the hooks and emit nothing.
        self.silent = False
        self._top: Run = parent._top if parent else self
        #: The run whose iterations and model this one continues: itself, unless it took over.
        self._lead: Run = parent._lead if parent and takes_over else self
        self._models = session.models if self._lead is self._top else Models()
        self._children: list[Run] = []
        self._usage: list[tuple[int, int]] = []
        self._terms: dict[Hashable, Terms] = {}
        self._reply: Reply | None = None
        self._numbers, self._iteration = count(1), 0
        self._held: list[Event] | None = None
        self._resolved_calls: set[str] = set()
        self._edits: dict[Hashable, list[Edit]] = {}
        runtime._start_nesting()
        self.ids: dict[str, Any] = {
            "session_id": session.id,
            "host": session.host,
            "turn_id": self._top.id,
            "agent_id": self.id if parent else None,
        }

    @property
    def is_open(self) -> bool:
        return _RUN in self.starts

    def child(self, id: str | None = None, takes_over: bool = False) -> "Run":
        child = Run(self.runtime, self.session, id, self, takes_over)
        self._children.append(child)
        return child

    def unanswered(self) -> list[ToolRequest]:
        """Return the pending calls of this agent and of its sub-agents."""
        return [*self.pending.values(), *(c for run in self._children for c in run.unanswered())]

    def begin(
        self, name: str | None, prompt: str | None, force_end: Callable[[], Steps] | None = None
    ) -> Steps:
        """Start the turn or sub-agent. `force_end` ends a turn left open at shutdown."""
        start: Event = events.BeforeConversationTurn(prompt=prompt, **self.ids)
        if self.parent:
            parent_id = self.parent.ids["agent_id"]
            start = events.BeforeSubAgentExecution(
                name=name or "agent", parent_agent_id=parent_id, prompt=prompt, **self.ids
            )
        elif not self.session.started and not self.silent:
            # A session's start names the tools, which are known only at the first model call.
            self.session.started = True
            ids: dict[str, Any] = {**self.ids, "turn_id": None, "timestamp": start.timestamp}
            self._held = [events.SessionStart(config={"agent": name} if name else {}, **ids)]
        if not self.parent:
            self.session.turns[self] = force_end or partial(self.end, _END_NOT_REPORTED)
        try:
            yield from self.starts.open(_RUN, start)
        finally:
            if not self.is_open:
                self.session.turns.pop(self, None)
                self._flush_held(())

    def end(self, outcome: CallResult, response: object = None) -> Steps:
        """Complete the run, and before it whatever the framework has left open."""
        self.session.turns.pop(self, None)
        yield from self._start_session(())
        left = CallResult("unknown" if outcome.status in ("ok", "unknown") else "interrupted")
        for child in self._children:
            if child._lead is self._lead:
                yield from child.end(outcome, response)
            else:
                yield from child.end(left._replace(inferred=True))
        yield from self.abandon(left)
        yield from self.end_iteration(outcome)
        if outcome.status == "error" and self.is_open and not self.parent:
            yield from self.fail(outcome)
        totals = {"iterations": self._iteration}
        if self._usage:
            totals["input_tokens"], totals["output_tokens"] = map(
                sum, zip(*self._usage, strict=True)
            )
        yield from self.starts.close(_RUN, outcome, response=plain(response), **totals)

    def fail(self, outcome: CallResult) -> Steps:
        about: dict[str, Any] = _error_fields(outcome) | self.ids
        yield from self.starts.emit(events.AgentError(iteration=self._iteration or None, **about))

    def abandon(self, outcome: CallResult) -> Steps:
        """Complete the calls whose end the framework will never report."""
        for key in self.starts.of(*_CALLS):
            self.runtime._tracker.edits.finish(self._edits.pop(key, ()), succeeded=False)
            yield from self.starts.close(key, outcome._replace(inferred=True))

    def begin_model(
        self,
        key: Hashable,
        model: str,
        provider: str | None,
        messages: Sequence[Message],
        tools: Sequence[str],
        step: bool = True,
        terms: Terms | None = None,
    ) -> Steps:
        """Begin a model call. `step` is false if a tool made it, so that it is no iteration."""
        yield from self._start_session(tools)
        if step:
            # A second try after a failure, or a parallel branch, is part of the same iteration.
            if self._reply is not None and not self.starts.of(*_CALLS):
                yield from self.end_iteration(OK)
            if _ITERATION not in self.starts:
                number = self._lead._iteration = self._iteration = next(self._lead._numbers)
                iteration = events.BeforeIteration(iteration=number, messages=messages, **self.ids)
                yield from self.starts.open(_ITERATION, iteration)
            models = self._lead._models
            previous = models.asked
            if previous != model:
                models.asked, models.answered = model, None
                yield from self._switch(model, previous)
        if terms:
            self._terms[key] = terms
        start = events.BeforeModelCall(
            model=model, provider=provider, call_id=new_id(), messages=messages, **self.ids
        )
        yield from self.starts.open(key, start)

    def end_model(
        self, key: Hashable, reply: Reply, outcome: CallResult = OK, step: bool = True
    ) -> Steps:
        if key not in self.starts:
            return
        if terms := self._terms.pop(key, None):
            reply = terms.applied_to(reply)
        if reply.input_tokens is not None:
            self._lead._usage.append((reply.input_tokens, reply.output_tokens or 0))
        if step:
            self._reply, self.pending = reply, {call.id: call for call in reply.calls}
        fields = {name: value for name, value in asdict(reply).items() if value is not None}
        yield from self.starts.close(key, outcome, response=reply.text, **fields)
        if step and reply.model:  # A router or a fallback answers with a model of its choice.
            models = self._lead._models
            previous, models.answered = models.answered, reply.model
            yield from self._switch(reply.model, previous)

    def begin_tool(self, key: Hashable, call: ToolRequest, kind: str | None = None) -> Steps:
        yield from self._start_session(())
        self.pending.pop(call.id, None)
        start = self._tool_start(call, kind)
        yield from self.starts.open(key, start)
        if key in self.starts:
            self._edits[key] = self.runtime._tracker.edits.watch(start)

    def end_tool(
        self, key: Hashable, outcome: CallResult, result: object = None, **fields: Any
    ) -> Steps:
        """Complete a call. `fields` are its `output` and `exit_code`, if `result` wraps them."""
        fields |= {"result": plain(result), "iteration": self._iteration or None}
        yield from self.starts.close(key, outcome, **fields)
        edits = self._edits.pop(key, ())
        for event in self.runtime._tracker.edits.finish(edits, outcome.status == "ok"):
            yield from self.starts.emit(event)

    def refuse_call(self, call_id: str | None, error: str | None) -> Steps:
        """Emit a call that the framework failed without running it, unless it has been emitted."""
        if call := self.pending.pop(call_id, None):
            start = self._tool_start(call, None, inferred=True)
            self._emit(start)
            failed = CallResult("error", error)
            yield from self.starts.complete(start, failed, iteration=self._iteration)

    def ask(
        self, call: ToolRequest | None, reason: str | None = None, inferred: bool = False
    ) -> Steps:
        """Emit `PermissionRequested` for a call or, with no call, for a question."""
        about = _call_fields(call) | self.ids
        asks: Asks = "permission" if call else "question"
        yield from self.starts.emit(
            events.PermissionRequested(asks=asks, reason=reason, inferred=inferred, **about)
        )

    def resolve(
        self,
        call: ToolRequest | None,
        decision: str,
        reason: str | None = None,
        asks: Asks = "permission",
    ) -> Steps:
        """Emit `PermissionResolved`, once for each call."""
        if call is not None and call.id is not None:
            if call.id in self._resolved_calls:
                return
            self._resolved_calls.add(call.id)
            if decision == "denied":
                self.pending.pop(call.id, None)
        about = _call_fields(call) | self.ids
        yield from self.starts.emit(
            events.PermissionResolved(asks=asks, decision=decision, reason=reason, **about)
        )

    def _tool_start(self, call: ToolRequest, kind: str | None, inferred: bool = False) -> Event:
        kind = kind or tool_fields.kind_of(call.name) or "other"
        about = {**_call_fields(call, kind), "call_id": call.id or new_id(), **self.ids}
        return events.BeforeToolExecution(tool_kind=kind, inferred=inferred, **about)

    def end_iteration(self, outcome: CallResult) -> Steps:
        reply, self._reply = self._reply or Reply(), None
        calls = [asdict(call) for call in reply.calls]
        yield from self.starts.close(_ITERATION, outcome, response=reply.text, tool_calls=calls)

    def _switch(self, model: str, previous: str | None) -> Steps:
        for switch in self.runtime._tracker.switches.between(Event(**self.ids), previous, model):
            yield from self.starts.emit(switch)

    def _emit(self, event: Event) -> None:
        if self._top.silent:
            return
        self.session.last = event.timestamp
        held = self._top._held
        if held is not None:
            held.append(event)
        else:
            self.runtime.emit(event)

    def _start_session(self, tools: Sequence[str]) -> Steps:
        if start := self._flush_held(tools):
            yield start

    def _flush_held(self, tools: Sequence[str]) -> Event | None:
        """Emit the held `SessionStart` and the events held after it, and return the start."""
        held, self._top._held = self._top._held, None
        if not held:
            return None
        held[0] = replace(held[0], tools=list(tools))
        for event in held:
            self.runtime.emit(event)
        return held[0]


def caller(runtime: "Runtime") -> Run | None:
    """Return the unfinished run of `runtime` from one of whose tools we were called."""
    run = CALLER.get()
    return run if run and run.runtime is runtime and run.is_open else None


def _call_fields(call: ToolRequest | None, kind: str | None = None) -> dict[str, Any]:
    if call is None:
        return {}
    targets = build.targets(kind or tool_fields.kind_of(call.name), call.arguments, None)
    return {"tool_name": call.name, "call_id": call.id, "arguments": call.arguments, **targets}
