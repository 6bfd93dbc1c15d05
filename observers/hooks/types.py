"""The types of host hooks: the hook, its context, its result and the decision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import EnumType, StrEnum
from typing import Any, Self, cast

import msgspec

from observers.events import Event
from observers.events.taxonomy import BY_NAME, TABLE, resolve, snake_case
from observers.util.values import FrozenDict


class _ResolvesAliases(EnumType):
    def __getattr__(cls, name: str) -> "HookType":
        try:
            if not name.startswith("_"):
                return cast(HookType, cls._value2member_map_[resolve(name).__name__])
        except ValueError as error:
            raise AttributeError(str(error)) from None
        raise AttributeError(name)


class HookType(StrEnum, metaclass=_ResolvesAliases):
    """Every event, as `BEFORE_CHECKPOINT`, `BeforeCheckpoint` or an alias like `PRE_CHECKPOINT`.

    A member equals its event's name. `HookType(x)` takes an event class, name or alias.
    """

    _ignore_ = ["row", "spelling"]  # noqa: RUF012
    for row in TABLE:
        for spelling in dict.fromkeys([snake_case(row.event).upper(), row.session_buddy]):
            if spelling:
                vars()[spelling] = row.event.__name__

    @classmethod
    def _missing_(cls, value: Any) -> Self:
        return cls(resolve(value).__name__)

    @property
    def event(self) -> type[Event]:
        return BY_NAME[self]

    @property
    def can_deny(self) -> bool:
        return self.startswith("Before")


EventName = HookType | type[Event] | str


@dataclass
class HookContext:
    """A hook's input. Each hook's `modifications` are applied to it before the next runs."""

    hook_type: EventName
    session_id: str | None = None
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))
    file_path: str | None = None
    quality_score: float | None = None
    error_info: Mapping[str, Any] | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    event: Event | None = None

    def __post_init__(self) -> None:
        self.hook_type = HookType(self.hook_type)  # type: ignore[arg-type]
        if self.metadata is None:
            self.metadata = {}


@dataclass(frozen=True)
class HookResult:
    """A hook's result. Only `modifications={"should_cancel": True}` denies; a failure does not."""

    success: bool
    error: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    modifications: dict[str, Any] = field(default_factory=dict)
    causal_chain_id: str | None = None
    hook_name: str | None = None

    @classmethod
    def deny(cls, reason: str) -> Self:
        """Return the result that denies the operation."""
        return cls(False, reason, modifications={"should_cancel": True})


@dataclass(frozen=True)
class Hook:
    """A sync or async `func(context)` that returns a `HookResult`, a bool, or nothing."""

    name: str
    func: Callable[[HookContext], Any]
    priority: int = 50
    enabled: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"a hook's name must be some text, not {self.name!r}")
        if not callable(self.func):
            raise TypeError(f"hook {self.name!r}: `func` must be callable, not {self.func!r}")
        if not isinstance(self.priority, int | float) or self.priority != self.priority:
            raise TypeError(f"hook {self.name!r}: the priority {self.priority!r} is not a number")


class Decision(msgspec.Struct, frozen=True):
    """The combined result of an event's hooks. It is true when the operation is allowed.

    `event` has the hooks' modifications in the fields that it has, and is the very event that
    was checked if there were none. `modifications` has all of them, a later hook's winning.
    """

    event: Event
    allowed: bool = True
    reason: str | None = None
    results: list[HookResult] = []
    modifications: Mapping[str, Any] = FrozenDict()

    def __bool__(self) -> bool:
        return self.allowed
