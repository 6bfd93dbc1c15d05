"""Registering host hooks, and running them."""

from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any, TypeVar, overload

from observers.events import Event, resolve
from observers.hooks.chain import HookChain, OnFailure, context_of, event_of
from observers.hooks.ready_made import auto_format, quality_validation
from observers.hooks.types import Decision, EventName, Hook, HookContext, HookResult, HookType
from observers.hooks.waiting import LOCK
from observers.util import log, text

__all__ = ["Decision", "HooksManager"]

F = TypeVar("F", bound=Callable[[Any], object])


class HooksManager:
    """Host hooks by event. Safe to use from several threads, and in a forked child.

    Higher priority runs first, and equal priority in registration order. A hook that raises,
    or an async one that outlasts a `timeout` that you set, fails: that is logged and passed to
    `on_failure(hook_name, event, error, traceback)`, and the rest run. A failure never denies.
    A hook denies by returning `HookResult.deny(reason)` or `False`, or by raising `Denied`.
    """

    def __init__(
        self, *, timeout: float | None = None, on_failure: OnFailure | None = None
    ) -> None:
        if timeout is not None and not 0 < timeout <= 1e6:
            raise ValueError(f"the timeout must be a positive number of seconds, not {timeout!r}")
        self.timeout = timeout
        self._on_failure = on_failure
        # The tuples are replaced and never changed, so running hooks takes no lock.
        self._hooks: dict[type[Event], tuple[Hook, ...]] = {}
        self._enabled: dict[type[Event], tuple[Hook, ...]] = {}

    async def initialize(self) -> None:
        """Register `quality_validation` and `auto_format`, unless those names are taken."""
        defaults = {"BeforeCheckpoint": quality_validation(), "AfterFileEdit": auto_format()}
        with LOCK:
            for event, hook in defaults.items():
                if all(other.name != hook.name for other in self._hooks.get(resolve(event), ())):
                    self.register_hook(event, hook)

    def register_hook(self, hook_type: EventName, hook: Hook) -> None:
        """Add `hook`. Several may share a name, and are then removed and switched together."""
        if not isinstance(hook, Hook):
            raise TypeError(f"expected Hook(name, func), not {hook!r}. `on` takes a bare function.")
        kind = resolve(hook_type)
        with LOCK:
            self._store(kind, [*self._hooks.get(kind, ()), hook])

    def unregister_hook(self, hook_type: EventName, name: str) -> bool:
        """Remove the hook called `name`. If there is none, warn and return false."""
        return self._change(hook_type, name, lambda hook: None)

    def enable_hook(self, hook_type: EventName, name: str) -> bool:
        """Let the hook called `name` run again. If there is none, warn and return false."""
        return self._change(hook_type, name, partial(replace, enabled=True))

    def disable_hook(self, hook_type: EventName, name: str) -> bool:
        """Keep the hook called `name` from running. If there is none, warn and return false."""
        return self._change(hook_type, name, partial(replace, enabled=False))

    @overload
    def on(self, name: EventName, fn: F, *, priority: int = 50) -> F: ...
    @overload
    def on(self, name: EventName, *, priority: int = 50) -> Callable[[F], F]: ...
    def on(self, name: EventName, fn: Any = None, *, priority: int = 50) -> Any:
        """Register `fn(event)` under its own name. It may return a `HookResult` or `False`."""
        if fn is None:
            return partial(self.on, resolve(name), priority=priority)
        if not callable(fn):
            raise TypeError(f"expected a function that takes an event, not {fn!r}")
        label = getattr(fn, "__name__", type(fn).__name__)
        names = fn.__code__.co_names if isinstance(fn, FunctionType) else ()
        # `lambda e: test(e) and HookResult.deny("no")` returns False for all that it allows.
        false_allows = label == "<lambda>" and "deny" in names

        def call(context: HookContext) -> object:
            value = fn(context.event)
            return None if false_allows and value is False else _keep_only_result(value)

        self.register_hook(name, Hook(label, call, priority))
        return fn

    def list_hooks(self) -> dict[HookType, list[dict[str, Any]]]:
        """Return the `name`, `priority` and `enabled` of each type's hooks, in running order."""
        return _HookListing(
            (
                HookType(kind.__name__),
                [{"name": h.name, "priority": h.priority, "enabled": h.enabled} for h in hooks],
            )
            for kind, hooks in self._hooks.copy().items()
            if hooks
        )

    def has_hooks(self, hook_type: EventName) -> bool:
        """Say whether any hook would run for this type."""
        return bool(self._enabled.get(resolve(hook_type)))

    def decide(self, event: Event) -> Decision:
        """Run the event's hooks. Async ones run on a loop of ours while this thread waits."""
        if hooks := self._enabled.get(type(event)):
            return self._chain(hooks, context_of(event)).run()
        return Decision(event)

    async def adecide(self, event: Event) -> Decision:
        """Run the event's hooks on the running loop, which only a sync hook of yours can block."""
        if hooks := self._enabled.get(type(event)):
            return await self._chain(hooks, context_of(event)).arun()
        return Decision(event)

    async def execute_hooks(self, hook_type: EventName, context: HookContext) -> list[HookResult]:
        """Run the type's hooks, leave their modifications in `context`, and return the results."""
        kind, given = resolve(hook_type), context.event
        hooks = self._enabled.get(kind)
        if not hooks:
            return []
        if type(given) is kind:
            return (await self._chain(hooks, context).arun()).results
        context.event = event_of(kind, context)
        try:
            return (await self._chain(hooks, context).arun()).results
        finally:
            context.event = given  # Ours would be stale if the caller used the context again.

    def _chain(self, hooks: Sequence[Hook], context: HookContext) -> HookChain:
        return HookChain(hooks, context, self.timeout, self._on_failure)

    def _change(
        self, hook_type: EventName, name: str, change: Callable[[Hook], Hook | None]
    ) -> bool:
        kind = resolve(hook_type)
        with LOCK:
            hooks = self._hooks.get(kind, ())
            names = [hook.name for hook in hooks]
            if name in names:
                changed = [change(hook) if hook.name == name else hook for hook in hooks]
                self._store(kind, [hook for hook in changed if hook is not None])
                return True
        hint = text.suggestion(str(name), names)
        log.warn(f"{kind.__name__} has no host hook called {name!r}.{hint}")
        return False

    def _store(self, kind: type[Event], hooks: list[Hook]) -> None:
        self._hooks[kind] = tuple(sorted(hooks, key=lambda hook: -hook.priority))
        self._enabled[kind] = tuple(hook for hook in self._hooks[kind] if hook.enabled)


class _HookListing(dict[HookType, list[dict[str, Any]]]):
    """Also takes an event class or an alias as a key. A type without hooks gives an empty list."""

    def __missing__(self, key: EventName) -> list[dict[str, Any]]:
        return self.get(HookType(resolve(key).__name__), [])


def _keep_only_result(value: object) -> object:
    """Drop what a hook registered with `on` returned by accident, as a lambda does."""
    if isinstance(value, Awaitable):
        return _AwaitedResult(value)
    # A bare `{"should_cancel": True}` was meant to deny, so keep it, to be reported as an error.
    meant = isinstance(value, Mapping) and "should_cancel" in value
    return value if meant or value is False or isinstance(value, HookResult) else None


class _AwaitedResult:
    """Filters an awaited value. A coroutine would not forward `close` before its first step."""

    def __init__(self, awaitable: Awaitable[object]) -> None:
        self._awaitable = awaitable
        self.close = getattr(awaitable, "close", None)

    def __await__(self) -> Generator[Any, None, object]:
        return _keep_only_result((yield from self._awaitable.__await__()))
