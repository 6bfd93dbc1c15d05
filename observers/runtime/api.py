"""`Runtime`, the one object that a host needs. It imports each part at first use."""

from __future__ import annotations

import atexit
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

from observers import events
from observers.dispatch.dispatcher import Dispatcher
from observers.errors import ObserversError, error_fields
from observers.events import Event, build
from observers.runtime import operations, tool_fields
from observers.runtime.nesting import block_of, inherit, nested_emit
from observers.runtime.tracker import Tracker, without_price

if TYPE_CHECKING:
    import blinker

    from observers.hooks.manager import Decision, HooksManager
    from observers.manifests.model import Scope
    from observers.runtime.assembly import Assembly

E = TypeVar("E", bound=Event)
F = TypeVar("F", bound=Callable[[Any], object])
Delivery = Literal["background", "inline"]
StrPath = str | os.PathLike[str]

ALL_SCOPES: tuple[Scope, ...] = ("system", "user", "project")
_unclosed: set[Runtime] = set()


class Runtime:
    """Carries a host's events to observers. `Runtime()` has no skills and touches no disk.

    With `delivery="inline"`, the host's own sync observers are called before `emit` returns.
    Every method is safe from any thread, from asyncio, and from inside an observer.
    """

    #: Whether this process is the app, and so emits `AppStartup`, `AppShutdown` and `AppCrash`.
    _app_events = True

    def __init__(self, *, delivery: Delivery = "background") -> None:
        if delivery not in ("background", "inline"):
            raise ValueError(f'delivery is "background" or "inline", not {delivery!r}')
        self._dispatcher = Dispatcher(inline=delivery == "inline")
        if type(self).emit is Runtime.emit:
            # Passing the call on would double the cost of an event that nobody observes.
            self.emit = self._dispatcher.emit  # type: ignore[method-assign]
        self._assembly: Assembly | None = None
        self._managers: list[HooksManager] = []
        self._tracker = Tracker(self._has_hooks)
        self._nesting = False
        self._started = False
        self._pid = os.getpid()
        _unclosed.add(self)

    @classmethod
    def load(
        cls,
        project: StrPath = ".",
        *,
        scopes: Iterable[Scope] = ALL_SCOPES,
        journal: bool = True,
        shell_hooks: bool = True,
        home: StrPath | None = None,
        observers: Iterable[tuple[type[Event] | str, Callable[[Any], object]]] = (),
        delivery: Delivery = "background",
    ) -> Self:
        """Discover the skills of the project that holds the folder `project`, and connect those
        that are trusted.

        `home` stands in for the user's home folder. `observers` are attached before anything is
        emitted. A bad skill or a storage fault is logged, never raised.
        """
        from observers.paths import Folders, Project
        from observers.runtime.assembly import Assembly

        if not os.path.isdir(project):
            raise ObserversError(f"The project {os.fspath(project)} is not a folder.")
        scopes = [scopes] if isinstance(scopes, str) else scopes  # type: ignore[list-item]
        runtime = cls(delivery=delivery)
        found = Project.find(project, Folders.find(home))
        runtime._assembly = Assembly(
            runtime._dispatcher,
            found,
            scopes,
            journal=journal,
            export=True,
            hooks=(lambda: runtime.hooks) if shell_hooks else None,
        )
        for event, fn in observers:
            runtime._dispatcher.observe(_kinds(event), fn)
        runtime._assembly.load(runtime._startup())
        return runtime

    def emit(self, event: Event) -> None:
        """Deliver an event. Runs no host hook, and never raises for an observer or a payload.

        Background observers get a snapshot. Inline ones are called here, in order, and only
        `KeyboardInterrupt` gets through them.
        """
        self._dispatcher.emit(event)

    @overload
    def observe(self, event: type[E], fn: Callable[[E], object]) -> Callable[[E], object]: ...
    @overload
    def observe(self, event: str, fn: F) -> F: ...
    @overload
    def observe(self, event: type[Event] | str) -> Callable[[F], F]: ...
    def observe(self, event: Any, fn: Any = None) -> Any:
        """Call `fn`, sync or async, with a read-only copy of each such event. Also a decorator.

        `event` is a class, a name or an alias; `events.Event` stands for them all.
        """
        kinds = _kinds(event)
        if fn is None:
            return partial(self.observe, event)
        if not callable(fn):
            raise TypeError(f"an observer is a function that takes an event, not {fn!r}")
        self._dispatcher.observe(kinds, fn)
        return fn

    def unobserve(self, event: type[Event] | str, fn: Callable[[Any], object]) -> None:
        """Undo `observe`. What was emitted before this call still arrives."""
        self._dispatcher.unobserve(_kinds(event), fn)

    def signal(self, event: type[Event] | str) -> blinker.Signal:
        """Return the blinker signal of an event, given by class, name or alias.

        `connect` and `connected_to` register an observer as `observe` does, and
        `send(sender, event=...)` delivers as `emit` does.
        """
        return self._dispatcher.signal(events.resolve(event))

    @property
    def hooks(self) -> HooksManager:
        """The host hooks that `check`, `tool` and their like run."""
        if not self._managers:
            from observers.hooks.manager import HooksManager

            # If two threads race here, both use the first manager.
            self._managers.append(HooksManager(on_failure=self._record_hook_failure))
        return self._managers[0]

    def check(self, event: Event) -> Decision:
        """Run the host hooks, emit the event, and return whether the operation may go on."""
        event = self._prepare(event)
        if self._tracker.is_duplicate(event):
            return _allowed(event)
        priced = self._priced_for_hooks(event)
        return self._publish(self.hooks.decide(priced), event, priced)

    async def acheck(self, event: Event) -> Decision:
        """`check`, with async hooks awaited on the caller's loop."""
        event = self._prepare(event)
        if self._tracker.is_duplicate(event):
            return _allowed(event)
        priced = self._priced_for_hooks(event)
        return self._publish(await self.hooks.adecide(priced), event, priced)

    def session(self, session_id: str | None = None, **fields: Any) -> operations.SessionBlock:
        """Wrap a conversation in `with` or `async with`. The events inside inherit its ids."""
        self._start_nesting()
        root = self._assembly.recorder.project if self._assembly else None
        return operations.SessionBlock(self, session_id, fields, root)

    def turn(self, prompt: str | None = None, **fields: Any) -> operations.TurnBlock:
        """Wrap the answer to a prompt, as `tool` wraps a call. Events inside inherit its ids."""
        self._start_nesting()
        return operations.TurnBlock(self, {"prompt": prompt, **fields})

    def iteration(self, messages: Sequence[Any] = (), **fields: Any) -> operations.IterationBlock:
        """Wrap one model step and its tools, as `tool` wraps a call."""
        return operations.IterationBlock(self, {"messages": _as_messages(messages), **fields})

    def sub_agent(
        self, name: str, prompt: str | None = None, **fields: Any
    ) -> operations.SubAgentBlock:
        """Wrap a sub-agent's run, as `tool` wraps a call. Events inside inherit its `agent_id`."""
        self._start_nesting()
        return operations.SubAgentBlock(self, {"name": name, "prompt": prompt, **fields})

    def compaction(self, trigger: str | None = None, **fields: Any) -> operations.CompactionBlock:
        """Wrap a compaction of the conversation, as `tool` wraps a call."""
        return operations.CompactionBlock(self, {"trigger": trigger, **fields})

    def model_call(
        self, model: str, messages: Sequence[Any] = (), **fields: Any
    ) -> operations.ModelCall:
        """Wrap a request to a model, as `tool` wraps a tool call."""
        self._start_nesting()
        fields = {"model": model, "messages": _as_messages(messages), **fields}
        return operations.ModelCall(self, fields)

    def tool(
        self, name: str, arguments: Mapping[str, Any] | str | None = None, **fields: Any
    ) -> operations.ToolCall:
        """Wrap a tool call in `with` or `async with`. Raises `Denied` if a host hook refuses it.

        `arguments` may be JSON text. `fields`, such as `call_id`, go on each of its events.
        """
        return operations.ToolCall(self, {"tool_name": name, "arguments": arguments, **fields})

    def load_skill(self, path: StrPath, scope: Scope | None = None) -> bool:
        """Load the skill at `path`, and return whether it runs. If not, the reason is logged.

        The scope is `project` unless the path lies in a user or system folder. A skill inside
        the project is the project's whatever `scope` says.
        """
        return self._skills().add("skill", path, scope)

    def unload_skill(self, name: str) -> None:
        """Unload a skill, by name or `scope:name`. It still gets what was already emitted."""
        self._skills().remove("skill", name)

    def connect_plugin(self, path: StrPath, scope: Scope | None = None) -> bool:
        """`load_skill` for a plugin and the skills that it holds."""
        return self._skills().add("plugin", path, scope)

    def disconnect_plugin(self, name: str) -> None:
        """`unload_skill` for a plugin and the skills that it holds."""
        self._skills().remove("plugin", name)

    def reload(self) -> None:
        """Pick up new, edited and removed skills, and changes to trust and to `config.toml`."""
        if self._assembly is not None:
            self._assembly.load()

    def flush(self, timeout: float | None = 30) -> bool:
        """Wait until all that was emitted is observed and journalled, and return whether it is."""
        return self._dispatcher.flush(deadline_in(timeout))

    async def aflush(self, timeout: float | None = 30) -> bool:
        """`flush`, without blocking the caller's loop."""
        import asyncio

        return await asyncio.to_thread(self.flush, timeout)

    def close(self, timeout: float = 5) -> None:
        """Drain for up to `timeout` seconds, count the rest as dropped, and end every worker."""
        self._close(timeout, None)

    async def aclose(self, timeout: float = 5) -> None:
        """`close`, without blocking the caller's loop."""
        import asyncio

        await asyncio.to_thread(self._close, timeout, None)

    def __enter__(self) -> Self:
        if startup := self._startup():
            self.emit(startup)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._close(5, error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        import asyncio

        await asyncio.to_thread(self._close, 5, error)

    def _start_nesting(self) -> None:
        """From now on `emit` looks for blocks and duplicates. Until then that costs nothing."""
        emit = self.emit
        if not self._nesting:
            nested = nested_emit(self, emit, self._tracker)
            self._nesting, self.emit = True, nested  # type: ignore[method-assign,assignment]

    def _prepare(self, event: Event) -> Event:
        return tool_fields.with_targets(inherit(event, block_of(self, event)))

    def _has_hooks(self, kind: type[Event]) -> bool:
        return bool(self._managers) and self.hooks.has_hooks(kind)

    def _priced_for_hooks(self, event: Event) -> Event:
        prices = self._assembly.prices if self._assembly else None
        return self._tracker.priced_for_hooks(event, prices)

    def _skills(self) -> Assembly:
        if self._assembly is None:
            from observers.paths import Folders, Project
            from observers.runtime.assembly import Assembly

            self._assembly = Assembly(self._dispatcher, Project.find(".", Folders.find()))
            self._assembly.load()
        return self._assembly

    def _startup(self) -> Event | None:
        first, self._started = not self._started, True
        return events.AppStartup() if first and self._app_events else None

    def _publish(self, decision: Decision, event: Event, priced: Event) -> Decision:
        self.emit(without_price(decision.event, event, priced))
        if not decision.allowed:
            for event in build.denial(decision.event, decision.reason):
                self.emit(event)
        return decision

    def _record_hook_failure(
        self, name: str, event: Event | None, error: str, traceback: str | None
    ) -> None:
        if recorder := self._dispatcher.recorder:
            kind = type(event).__name__ if event else None
            data = {"event": kind, "error": error, "error_type": "HostHook", "traceback": traceback}
            recorder.record("host", name, "failure", data, event)

    def _close(self, timeout: float, error: BaseException | None) -> None:
        try:
            _unclosed.remove(self)
        except KeyError:
            return
        deadline = deadline_in(timeout)
        forked = self._pid != os.getpid()  # The app goes on in the parent.
        crashed = error is not None and not (isinstance(error, SystemExit) and not error.code)
        try:
            if self._app_events:
                if error is not None and crashed:
                    self.emit(events.AppCrash(**error_fields(error)))
                if not forked:
                    self.emit(events.AppShutdown(reason="crash" if crashed else "exit"))
        finally:
            if self._assembly is None:
                self._dispatcher.close(deadline)
            else:
                self._assembly.close(deadline, quietly=forked)


def _as_messages(messages: Sequence[Any]) -> list[Any]:
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)


def _allowed(event: Event) -> Decision:
    from observers.hooks.manager import Decision

    return Decision(event)


def _kinds(event: type[Event] | str) -> tuple[type[Event], ...]:
    return events.ALL if event is Event else (events.resolve(event),)


def deadline_in(timeout: float | None) -> float:
    return time.monotonic() + (float("inf") if timeout is None else timeout)


@atexit.register
def _close_all() -> None:
    deadline = deadline_in(5)
    for runtime in list(_unclosed):
        runtime.close(max(deadline - time.monotonic(), 0.5))
