"""Reading Pydantic AI's messages and errors."""

from collections.abc import Iterator

from pydantic_ai import exceptions
from pydantic_ai import messages as m

from observers.frameworks import shapes
from observers.frameworks.shapes import Message, Reply, ToolRequest
from observers.util.values import as_text


def cause(error: BaseException) -> BaseException:
    """Return what the tool itself raised, which the framework wraps on its way to the model."""
    wrapped = isinstance(error, exceptions.ToolRetryError | exceptions.ToolFailedError)
    return error.__cause__ if wrapped and error.__cause__ else error


def call(part: m.ToolCallPart) -> ToolRequest:
    return ToolRequest(part.tool_call_id, part.tool_name, shapes.arguments_of(part.args))


def calls(response: m.ModelResponse) -> list[ToolRequest]:
    return [call(part) for part in response.tool_calls]


def messages(message: m.ModelMessage) -> Iterator[Message]:
    if isinstance(message, m.ModelResponse):
        yield shapes.message("assistant", message.text, calls(message))
        return
    for part in message.parts:
        if isinstance(part, m.SystemPromptPart):
            yield shapes.message("system", part.content)
        elif isinstance(part, m.UserPromptPart):
            yield shapes.message("user", part.content)
        elif isinstance(part, m.ToolReturnPart | m.RetryPromptPart):
            content = as_text(shapes.plain(part.content))
            yield shapes.message("tool", content, call_id=part.tool_call_id)


def reply(response: m.ModelResponse) -> Reply:
    usage, served = response.usage, response.provider_details or {}
    return Reply(
        text=response.text,
        calls=calls(response),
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
