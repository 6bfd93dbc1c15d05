"""The common form of messages, tool calls and results, whatever the framework."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from observers.errors import Denied, describe
from observers.events import Status
from observers.frameworks.steps import log_adapter_error
from observers.runtime.tool_fields import parse_arguments
from observers.util.values import as_text, freeze

T = TypeVar("T")
Message = dict[str, Any]


class CallResult(NamedTuple):
    """How something ended. `inferred` is true when the framework did not say so itself."""

    status: Status = "ok"
    error: str | None = None
    exception: BaseException | None = None
    inferred: bool = False

    @classmethod
    def of(cls, error: BaseException, pauses: tuple[type[BaseException], ...] = ()) -> Self:
        """Classify an exception. `pauses` are those with which a framework suspends a run."""
        if isinstance(error, Denied):
            return cls("denied", error.reason)
        if isinstance(error, pauses) or not isinstance(error, Exception):
            return cls("interrupted")
        return cls("error", describe(error), error)


OK = CallResult()


class ToolRequest(msgspec.Struct, frozen=True):
    """A tool call that a model asked for."""

    id: str | None
    name: str
    arguments: Mapping[str, Any]


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    """A model's answer. `model` and `provider` are set if it says who gave it."""

    text: str | None = None
    calls: Sequence[ToolRequest] = ()
    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    web_searches: int | None = None
    tier: str | None = None
    region: str | None = None
    partial: bool = False
    context_window: int | None = None


class Terms(NamedTuple):
    """What a request says of its price and its model. This fills in what the reply omits."""

    tier: str | None = None
    region: str | None = None
    long_caching: bool = False
    context_window: int | None = None

    def applied_to(self, reply: Reply) -> Reply:
        unsplit = bool(reply.cache_write_tokens) and reply.cache_write_1h_tokens is None
        return msgspec.structs.replace(
            reply,
            tier=reply.tier or self.tier,
            region=reply.region or self.region,
            partial=self.long_caching and unsplit,
            context_window=self.context_window,
        )


def is_search(item: Mapping[str, Any]) -> bool:
    """Say whether a part of an answer, in its provider's form, is a search that is charged for."""
    if item.get("type") == "web_search_call":  # OpenAI's. To open a page is free.
        return bool((item.get("action") or {}).get("type") == "search")
    # Anthropic's. One that failed has an error in the place of its list, and is free.
    return item.get("type") == "web_search_tool_result" and isinstance(item.get("content"), list)


def message(
    role: str, content: object, calls: Sequence[ToolRequest] = (), call_id: str | None = None
) -> Message:
    shaped: Message = {"role": role, "content": text_of(content)}
    if calls:
        shaped["tool_calls"] = calls
    if call_id:
        shaped["tool_call_id"] = call_id
    return shaped


def messages(convert: Callable[[T], Iterable[Message]], originals: Iterable[T]) -> list[Message]:
    """Convert a history once for the four events that carry it. A bad item is left out."""
    converted: list[Message] = []
    for original in originals:
        try:
            converted += convert(original)
        except Exception as error:
            log_adapter_error(error)
    frozen: list[Message] = freeze(converted)
    return frozen


def text_of(content: object) -> str | None:
    """Return the text in a string or a list of content blocks. Media shows as its type."""
    if content is None or isinstance(content, str):
        return content or None
    if not isinstance(content, list | tuple):
        return as_text(plain(content))
    return "\n".join(map(_block_text, content)) or None


def _block_text(block: object) -> str:
    if isinstance(block, str):
        return block
    if isinstance(block, Mapping):
        return str(block.get("text") or block.get("refusal") or f"[{block.get('type', 'data')}]")
    return f"[{type(block).__name__}]"


def arguments_of(given: object) -> Mapping[str, Any]:
    """Return a copy of a tool's arguments, which may be JSON text, and may not be valid."""
    frozen: Mapping[str, Any] = freeze(parse_arguments(given or None))
    return frozen


def plain(value: Any) -> Any:
    """Return a Pydantic model as data, which would otherwise reach observers as its `repr`."""
    try:
        return value.model_dump() if hasattr(type(value), "model_dump") else value
    except Exception:
        return value


def just_answered(history: Sequence[Message]) -> list[tuple[ToolRequest, str | None]]:
    """Return each call whose answer ends a converted history, with that answer."""
    answers: dict[str, str | None] = {}
    for item in reversed(history):
        if "tool_call_id" not in item:
            break
        answers[item["tool_call_id"]] = item["content"]
    asked = (call for item in history for call in item.get("tool_calls", ())) if answers else ()
    found = {call["id"]: ToolRequest(**call) for call in asked if call["id"] in answers}
    return [(call, answers[id]) for id, call in found.items()]
