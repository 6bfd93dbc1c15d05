"""One run of an event's hooks: the order, the failures, the modifications and the verdict."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from observers.errors import describe, format_traceback
from observers.events import Event
from observers.hooks import waiting
from observers.hooks.context import modify
from observers.hooks.types import Decision, Hook, HookContext, HookResult, HookType
from observers.util import log

#: Called with the hook's name, the event, the error, and the traceback if there is one.
OnFailure = Callable[[str, Event | None, str, str | None], object]


class HookChain:
    """Runs `hooks` one by one until one denies. Only Ctrl-C and cancellation get out of it."""

    def __init__(
        self,
        hooks: Sequence[Hook],
        context: HookContext,
        timeout: float | None,
        on_failure: OnFailure | None,
    ) -> None:
        self._hooks = hooks
        self._context = context
        self._type = HookType(type(context.event).__name__)
        self._timeout = timeout
        self._on_failure = on_failure
        self._results: list[HookResult] = []
        self._modifications: dict[str, Any] = {}
        self._reason: str | None = None

    def run(self) -> Decision:
        for hook in self._hooks:
            outcome = self._call(hook.func)
            if isinstance(outcome, Awaitable):
                outcome = waiting.block_on(self._timeout, outcome)
            if not self._accept(hook, outcome):
                break
        return self._decision()

    async def arun(self) -> Decision:
        for hook in self._hooks:
            waits = hook.func if isinstance(hook.func, waiting.HookWaits) else None
            outcome = self._call(waits.acall if waits else hook.func)
            if isinstance(outcome, Awaitable):
                outcome = await waiting.within(None if waits else self._timeout, outcome)
            if not self._accept(hook, outcome):
                break
        return self._decision()

    def _call(self, function: Callable[[HookContext], Any]) -> Any:
        try:
            return function(self._context)
        except BaseException as error:  # `sys.exit()` in a hook must not end the host.
            return error

    def _accept(self, hook: Hook, outcome: object) -> bool:
        """Take in what a hook returned or raised, and say whether the next one runs."""
        if isinstance(outcome, KeyboardInterrupt):
            raise outcome
        result = replace(_as_result(outcome), hook_name=hook.name)
        changes = dict(result.modifications or {})
        if changes.pop("should_cancel", False) and self._type.can_deny:
            self._reason = str(result.error or f"Denied by hook {hook.name}")
        if changes:
            try:
                modify(self._context, changes)
            except Exception as error:
                result = replace(result, success=False, error=describe(error))
            else:
                self._modifications |= changes
                if "metadata" in self._modifications:
                    self._modifications["metadata"] = dict(self._context.metadata)
        self._results.append(result)
        if not result.success and self._reason is None:
            raised = isinstance(outcome, BaseException) and outcome.__traceback__ and outcome
            self._report(hook, result.error, format_traceback(raised) if raised else None)
        return self._reason is None

    def _report(self, hook: Hook, error: str | None, traceback: str | None) -> None:
        error = str(error or "it gave no reason")
        log.warn(
            f"host hook {hook.name} failed on {self._type}: {error}\n{traceback or ''}".strip()
        )
        if self._on_failure is not None:
            try:
                self._on_failure(hook.name, self._context.event, error, traceback)
            except Exception as fault:
                log.warn(f"a host hook's failure could not be recorded: {describe(fault)}")

    def _decision(self) -> Decision:
        assert self._context.event is not None
        allowed = self._reason is None
        return Decision(
            self._context.event, allowed, self._reason, self._results, self._modifications
        )


def _as_result(outcome: object) -> HookResult:
    if outcome is None:
        return HookResult(True)
    if isinstance(outcome, BaseException):
        return HookResult(False, describe(outcome))
    if not isinstance(outcome, HookResult):
        return HookResult(
            False,
            f"it returned a {type(outcome).__name__}. Return nothing, a HookResult, "
            "or HookResult.deny(reason).",
        )
    if not isinstance(outcome.modifications or {}, Mapping):
        return HookResult(False, "its `modifications` must be a dict")
    return outcome
