"""Span names and attributes for events, by OpenTelemetry's GenAI conventions.

The names are spelt out because the conventions are in development, and their Python constants
lag behind.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from observers import events as e
from observers.events import Event
from observers.spans.match import PAIRS
from observers.util.values import as_text, fit

MAX_CONTENT_BYTES = 64 << 10
_MAX_LABEL_CHARS = 500

Attributes = dict[str, str | int | float | bool]


class Operation(NamedTuple):
    """The name of a kind of span. `subject` is the event's field that completes the name."""

    name: str
    subject: str


AGENT, MODEL = "invoke_agent", "chat"
_NAMES = {
    "turn": Operation(AGENT, "host"),
    "agent": Operation(AGENT, "name"),
    "model": Operation(MODEL, "model"),
    "tool": Operation("execute_tool", "tool_name"),
    "compaction": Operation("compact", ""),
}
OPERATIONS = {event: _NAMES[kind] for kind, pair in PAIRS.items() for event in pair}
OPERATIONS[e.ToolError] = _NAMES["tool"]
#: Events with no duration. Each becomes an event on the span that it happened in.
MOMENTS: tuple[type[Event], ...] = (
    *(e.PermissionRequested, e.PermissionResolved, e.AfterFileEdit, e.SkillInvoked, e.ModelSwitch),
    *(e.AfterCheckpoint, e.AfterReflectionStore, e.SessionRollback, e.AgentError, e.AppCrash),
)
#: All the events that a trace is made from.
EXPORTED: tuple[type[Event], ...] = (*OPERATIONS, *MOMENTS, e.SessionStart, e.SessionRestore)
#: What the names of token counts begin with. Back ends add these up over a trace.
USAGE = "gen_ai.usage."

_FIELDS = {
    # Back ends that group traces into sessions mostly read the general name.
    "session_id": ("gen_ai.conversation.id", "session.id"),
    "host": ("observers.host",),
    "project": ("observers.project",),
    "turn_id": ("observers.turn.id",),
    "agent_id": ("gen_ai.agent.id",),
    "status": ("observers.status",),
    "model": ("gen_ai.request.model",),
    "previous_model": ("observers.previous_model",),
    "provider": ("gen_ai.provider.name",),
    "input_tokens": ("gen_ai.usage.input_tokens",),
    "output_tokens": ("gen_ai.usage.output_tokens",),
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens",),
    # The second is the former name, which back ends still read.
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
    ),
    "tool_name": ("gen_ai.tool.name",),
    "tool_kind": ("observers.tool.kind",),
    "iterations": ("observers.iterations",),
    "trigger": ("observers.compaction.trigger",),
    "tokens_before": ("observers.compaction.tokens_before",),
    "tokens_after": ("observers.compaction.tokens_after",),
    "decision": ("observers.decision",),
    "quality_score": ("observers.quality_score",),
    "error_type": ("error.type",),
    "exit_code": ("process.exit.code",),
    "context_window": ("observers.context_window",),
    "plan_percent": ("observers.plan_percent",),
    "origin": ("observers.turn.origin",),
    "background_tasks": ("observers.background_tasks",),
    "asks": ("observers.asks",),
}
_CONTENT = {
    "arguments": "gen_ai.tool.call.arguments",
    "result": "gen_ai.tool.call.result",
    "error": "exception.message",
    "traceback": "exception.stacktrace",
    "reason": "observers.reason",
    "path": "file.path",
    "command": "process.command_line",
    "paths": "observers.tool.paths",
    "output": "observers.tool.output",
    "diff": "observers.diff",
}
_IDENTITY = {"user": "user.name", "machine": "host.name", "branch": "vcs.ref.head.name"}
#: The conventions' name of a provider, and what hosts and frameworks call it.
_SPELLINGS = {
    "aws.bedrock": "aws bedrock amazon_bedrock aws_bedrock bedrock_converse anthropic_bedrock",
    "azure.ai.inference": "azure_ai",
    "azure.ai.openai": "azure azure_openai",
    "gcp.gemini": "google gemini google_gla google_genai",
    "gcp.vertex_ai": "vertex vertex_ai google_cloud google_vertex google_vertexai",
    "ibm.watsonx.ai": "ibm watsonx",
    "mistral_ai": "mistral mistralai",
    "x_ai": "x_ai xai grok",
}
_PROVIDERS = {word: name for name, words in _SPELLINGS.items() for word in words.split()}
_ROLES = {"model": "assistant"}


def span_name(event: Event) -> str:
    operation = OPERATIONS.get(type(event))
    if operation is None:
        return type(event).__name__
    subject = getattr(event, operation.subject, None) or ""
    return f"{operation.name} {subject}"[:_MAX_LABEL_CHARS].rstrip()


def facts(event: Event) -> Attributes:
    """Return the attributes that hold no content, such as ids, statuses and token counts."""
    found: dict[str, Any] = {
        key: getattr(event, field, None) for field, keys in _FIELDS.items() for key in keys
    }
    operation = OPERATIONS.get(type(event))
    if operation and operation is not _NAMES["compaction"]:
        found["gen_ai.operation.name"] = operation.name
    if operation and operation.name == AGENT:
        found["gen_ai.agent.name"] = getattr(event, operation.subject)
    if hasattr(event, "tool_name"):
        found["gen_ai.tool.call.id"] = getattr(event, "call_id", None)
    if isinstance(event, e.SkillInvoked):
        # Users' dashboards may read either name.
        found["gen_ai.skill.name"] = found["observers.skill.name"] = event.name
    if getattr(event, "tool_kind", None) == "skill":
        found["gen_ai.skill.name"] = _skill_named_in(getattr(event, "arguments", {}))
    if provider := found["gen_ai.provider.name"]:
        found["gen_ai.provider.name"] = _PROVIDERS.get(provider.lower().replace("-", "_"), provider)
    found["observers.inferred"] = event.inferred or None
    found |= secrets(event)
    return {key: _scalar(value) for key, value in found.items() if value is not None}


def secrets(*parts: Event | None) -> Attributes:
    """Return the key formats that redaction found in any of a span's events."""
    names = sorted({name for event in parts if event for name in event.secrets})
    return {"observers.secrets": _scalar(",".join(names))} if names else {}


def identity(start: Event | None) -> Attributes:
    """Return who ran the session that began with `start`, where, and on which branch."""
    found = {key: getattr(start, field, None) for field, key in _IDENTITY.items()}
    return {key: _scalar(value) for key, value in found.items() if value}


def content(event: Event) -> Attributes:
    """Return what was said and done, as text or JSON, cut to `MAX_CONTENT_BYTES` a value."""
    found = {key: getattr(event, field, None) for field, key in _CONTENT.items()}
    if prompt := getattr(event, "prompt", None):
        found["gen_ai.input.messages"] = [_message({"role": "user", "content": prompt})]
    if messages := getattr(event, "messages", None):
        found["gen_ai.input.messages"] = [_message(message) for message in messages]
    if response := getattr(event, "response", None):
        answer = _message({"role": "assistant", "content": response})
        reason = "error" if getattr(event, "status", None) == "error" else "stop"
        found["gen_ai.output.messages"] = [{**answer, "finish_reason": reason}]
    return {
        key: as_text(fit({key: value}, MAX_CONTENT_BYTES)[key])
        for key, value in found.items()
        if value not in (None, {}, [])
    }


def _skill_named_in(arguments: Mapping[str, Any]) -> str | None:
    name = arguments.get("skill") or arguments.get("skill_name") or arguments.get("name")
    return name if isinstance(name, str) else None


def _scalar(value: Any) -> Any:
    if isinstance(value, str):
        return value[:_MAX_LABEL_CHARS]
    # OTLP's integers are signed, and one that does not fit would lose its whole batch.
    return str(value) if isinstance(value, int) and value >= 2**63 else value


def _message(message: object) -> dict[str, Any]:
    """Return a message, in the shape that our adapters give or any other, as role and parts."""
    if not (isinstance(message, Mapping) and {"content", "tool_calls"} & message.keys()):
        return {"role": "user", "parts": [{"type": "text", "content": as_text(message)}]}
    role, said = as_text(message.get("role") or "user"), message.get("content")
    parts: list[dict[str, Any]] = []
    if call_id := message.get("tool_call_id"):
        parts.append({"type": "tool_call_response", "id": call_id, "response": said})
    elif said:
        parts.append({"type": "text", "content": as_text(said)})
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        if isinstance(call, Mapping):
            parts.append({**call, "type": "tool_call"})
    return {"role": _ROLES.get(role, role), "parts": parts}


class Moment(msgspec.Struct):
    """An event on a span. Times are nanoseconds since 1970."""

    name: str
    time: int
    facts: Attributes
    content: Attributes


class OtlpSpan(msgspec.Struct):
    """A span as plain data. `content` is separate, so that it can be dropped when it is sent."""

    name: str
    trace_id: int
    span_id: int
    parent_id: int | None
    start: int
    end: int
    facts: Attributes
    content: Attributes
    moments: list[Moment] = []

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        parts: list[OtlpSpan | Moment] = [self, *self.moments]
        return sum(600 + sum(len(str(text)) for text in part.content.values()) for part in parts)
