"""Reading the items, agents and tools of the OpenAI Agents SDK."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import agents
from agents import Agent, FunctionTool, ModelResponse, RunConfig, RunContextWrapper, Tool
from agents.models import get_default_model
from agents.tool import (
    default_tool_error_function,
    default_tool_timeout_error_message,
    get_function_tool_origin,
)
from agents.tool_context import ToolContext

from observers.frameworks import shapes
from observers.frameworks.shapes import OK, CallResult, Message, Reply, Terms, ToolRequest

#: The SDK's own local tools: the item that calls each, and our kind for it.
_BUILT_IN: dict[type, tuple[str, str]] = {
    agents.ShellTool: ("shell", "shell"),
    agents.LocalShellTool: ("local_shell", "shell"),
    agents.ApplyPatchTool: ("apply_patch", "edit"),
    agents.ComputerTool: ("computer", "other"),
}
_CALLS = {
    f"{name}_call" for name in ("function", "custom_tool", *(n for n, _ in _BUILT_IN.values()))
}
# What `render_shell_outputs` puts around a command's output.
_EXIT_CODE = re.compile(r"(?m)^exit code: (-?\d{1,10})(?=\n\n|\n?\Z)")
_TIMEOUT = re.compile(r"(?m)^status: timeout(?=\n\n|\Z)")
_LABELS = re.compile(r"(?m)^\n?stderr:\n|^\(no output\)$")


def _call(item: Mapping[str, Any]) -> ToolRequest:
    given = next(filter(None, map(item.get, ("arguments", "input", "action", "operation"))), None)
    name = item.get("name") or item["type"].removesuffix("_call")
    return ToolRequest(item.get("call_id"), name, shapes.arguments_of(given or item.get("actions")))


def calls(items: list[Any]) -> list[ToolRequest]:
    return [_call(item) for item in map(shapes.plain, items) if item.get("type") in _CALLS]


def message(original: object) -> Iterator[Message]:
    item = shapes.plain(original)
    if "role" in item:
        yield shapes.message(item["role"], item.get("content"))
    elif item.get("type") in _CALLS:
        yield shapes.message("assistant", None, [_call(item)])
    elif item.get("type", "").endswith("_call_output"):
        yield shapes.message("tool", item.get("output"), call_id=item.get("call_id"))


def prompt(context: RunContextWrapper[Any]) -> str | None:
    said = [
        m["content"] for m in shapes.messages(message, context.turn_input) if m["role"] == "user"
    ]
    return said[-1] if said else None


def reply(response: ModelResponse) -> Reply:
    said = shapes.messages(message, response.output)
    usage, cached = response.usage, response.usage.input_tokens_details
    return Reply(
        text=shapes.text_of([item["content"] for item in said if item["content"]]),
        calls=calls(response.output),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached.cached_tokens,
        cache_write_tokens=getattr(cached, "cache_write_tokens", None),
        web_searches=sum(shapes.is_search(shapes.plain(item)) for item in response.output) or None,
    )


def terms(agent: Agent[Any], run_config: RunConfig | None) -> Terms:
    """Return the tier that was requested, because the SDK drops the tier of the response."""
    settings = agent.model_settings.resolve(run_config.model_settings if run_config else None)
    extras = (settings.extra_body, settings.extra_args)
    asked = (extra.get("service_tier") for extra in extras if isinstance(extra, Mapping))
    return Terms(next(filter(None, asked), None))


def model(agent: Agent[Any], run_config: RunConfig | None) -> tuple[str, str | None]:
    """Return the model's name and, if it is known, its provider. No response has either."""
    chosen = (run_config and run_config.model) or agent.model or get_default_model()
    name = chosen if isinstance(chosen, str) else getattr(chosen, "model", None)
    if not isinstance(name, str):
        return type(chosen).__name__, None
    provider, _, bare = name.removeprefix("litellm/").removeprefix("any-llm/").partition("/")
    if bare:
        return bare, provider
    # A model object may point OpenAI's client at anybody's server.
    return name, "openai" if isinstance(chosen, str) else None


def outcome(context: RunContextWrapper[Any], tool: Tool, result: object) -> CallResult:
    """Return a tool's outcome. The SDK hands a failure to the model as if it were a result."""
    if not isinstance(result, str):
        return OK
    failures = []
    if isinstance(tool, FunctionTool):
        failures.append(default_tool_error_function(context, Exception()))
        seconds = tool.timeout_seconds
        if seconds is not None:
            failures.append(
                default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=seconds)
            )
    span = agents.get_current_span()
    flagged = span is not None and span.span_data.type == "function" and span.error
    return CallResult("error", result) if flagged or result in failures else OK


def shell_fields(tool: Tool, result: object, command: str | None) -> dict[str, Any]:
    """Return the `output` and `exit_code` in the text that the SDK renders for a `ShellTool`.

    The text of a success is known only by its echo of the command. Without that, it may as well
    be the message of an exception.
    """
    if not isinstance(tool, agents.ShellTool) or not isinstance(result, str):
        return {}
    own_lines = "|".join(re.escape(line) for line in (command or "").split("\n"))
    text, echoes = re.subn(rf"(?m)^\$ (?:{re.escape(command or '')}|{own_lines})$\n?", "", result)
    codes = [int(code) for code in _EXIT_CODE.findall(text)]
    succeeded = echoes and not _TIMEOUT.search(text)
    output = _LABELS.sub("", _EXIT_CODE.sub("", _TIMEOUT.sub("", text))).strip("\n")
    return {"output": output, "exit_code": codes[-1] if codes else 0 if succeeded else None}


def key(context: RunContextWrapper[Any], tool: Tool | None) -> object:
    """Return what ties a tool's end to its start. Calls to a built-in tool run one at a time."""
    return id(tool) if _built_in(tool) else getattr(context, "tool_call_id", id(tool))


def tool_call(
    context: RunContextWrapper[Any], tool: Tool | None, pending: Iterable[ToolRequest]
) -> tuple[ToolRequest, str | None]:
    """Return the call that is starting, and its kind. A built-in tool's is only in the reply."""
    if isinstance(context, ToolContext) and not _built_in(tool):
        origin = get_function_tool_origin(tool) if isinstance(tool, FunctionTool) else None
        served = tool is None or (origin and origin.mcp_server_name)
        arguments = shapes.arguments_of(context.tool_arguments)
        kind = "mcp" if served else "agent" if agent_name(tool) else None
        return ToolRequest(context.tool_call_id, context.tool_name, arguments), kind
    name, kind = _built_in(tool) or (tool.name if tool else "unknown", None)
    return next((call for call in pending if call.name == name), ToolRequest(None, name, {})), kind


def agent_name(tool: Tool | None) -> str | None:
    """Name the agent that `tool` stands for, if `as_tool` made it."""
    origin = get_function_tool_origin(tool) if isinstance(tool, FunctionTool) else None
    return origin.agent_name if origin else None


def _built_in(tool: Tool | None) -> tuple[str, str] | None:
    return next((names for kind, names in _BUILT_IN.items() if isinstance(tool, kind)), None)


def names_tool(error: str | None, tool_name: str) -> bool:
    """Say whether the error that ended a run is the SDK's report of this tool's exception."""
    return error is not None and error.startswith(f"Error running tool {tool_name}: ")


def tool_of(given: agents.ToolInputGuardrailData) -> Tool | None:
    """Return the tool that a guardrail is asked about, or `None` for an MCP server's."""
    return next((t for t in given.agent.tools if t.name == given.context.tool_name), None)


def agents_used_by(agent: Agent[Any]) -> list[Agent[Any]]:
    """Return the agents that `agent` hands off to or calls as tools, as far as they are known."""
    wrapped = [getattr(handoff, "_agent_ref", None) for handoff in agent.handoffs]
    called = [getattr(tool, "_agent_instance", None) for tool in agent.tools]
    every = [*agent.handoffs, *(reference() for reference in wrapped if reference), *called]
    return [other for other in every if isinstance(other, Agent)]
