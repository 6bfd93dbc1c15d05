"""The parts of Claude Code's rows that we read. The decoder skips all the rest."""

from typing import Any

from msgspec import Raw, Struct, field, json

from observers.hosts.claude_code.ledger import Total
from observers.hosts.engine.facts import Usage
from observers.hosts.engine.lines import Count, Time


class _Written(Struct):
    ephemeral_1h_input_tokens: Count | None = None


class _ServerTools(Struct):
    web_search_requests: Count | None = None


class ClaudeTokens(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Written | None = None
    server_tool_use: _ServerTools | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[ClaudeTokens] | None" = None
    #: Only an iteration has these.
    kind: str | None = field(default=None, name="type")
    model: str | None = None

    def usage(
        self, call_id: str, model: str | None, turn_id: str | None, kind: type[Usage] = Usage
    ) -> Usage:
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        tier = "fast" if self.speed == "fast" else self.service_tier
        hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else None
        searches = self.server_tool_use.web_search_requests if self.server_tool_use else None
        return kind(
            call_id=call_id,
            model=model,
            turn_id=turn_id,
            input_tokens=(self.input_tokens or 0) + read + written,
            output_tokens=self.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=hour or None,
            web_searches=searches or None,
            tier=None if tier == "standard" else tier,
            region=None if self.inference_geo in ("", "not_available") else self.inference_geo,
        )


class ClaudePart(Struct):
    text: str | None = None


class ContentBlock(Struct):
    type: str = ""
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    content: str | list[ClaudePart] | dict[str, Any] | None = None


class Message(Struct):
    id: str | None = None
    model: str | None = None
    content: str | list[ContentBlock] = ""
    #: It is null while the answer streams.
    stop_reason: str | None = ""
    usage: ClaudeTokens | None = None


class _Sent(Struct):
    model: str | None = None


class _Came(Struct):
    usage: ClaudeTokens | None = None


class Attachment(Struct):
    type: str = ""
    sent: _Sent | None = None
    came: _Came | None = None
    #: These are of a `queued_command`. Other attachments may use the names in other ways.
    prompt: Any = None
    origin: Any = None
    command_mode: Any = field(default=None, name="commandMode")
    is_meta: Any = field(default=None, name="isMeta")


class _CompactMetadata(Struct, rename="camel"):
    trigger: str | None = None
    pre_tokens: Count | None = None
    post_tokens: Count | None = None
    duration_ms: Count | None = None


class _Fork(Struct, rename="camel"):
    session_id: str | None = None


class _ModelTotal(Struct):
    inputTokens: Count = 0
    outputTokens: Count = 0
    cacheReadInputTokens: Count = 0
    cacheCreationInputTokens: Count = 0
    cacheCreationEphemeral1hInputTokens: Count = 0
    webSearchRequests: Count = 0
    costUSD: float | None = None


class ClaudeRow(Struct, rename="camel"):
    type: str = ""
    subtype: str | None = None
    timestamp: Time | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    prompt_id: str | None = None
    #: A fork gives its copy of a prompt a new `promptId`, and keeps this one.
    turn_prompt_id: str | None = None
    #: A fork's copy of an answer says whose it was, in one of these.
    request_session_id: str | None = None
    forked_from: _Fork | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    origin: Any = None
    prompt_source: str | None = None
    #: What a `queue-operation` is, and the text that it queues.
    operation: str | None = None
    content: Any = None
    #: Other kinds of row use this key in other ways, so it is decoded only where it is needed.
    message: Raw = Raw()
    attachment: Attachment | None = None
    #: On an answer, the `id` of its `api-request` row.
    request_ref: str | None = None
    id: Any = None
    params: Raw = Raw()
    hook_additional_context: Any = None
    prevented_continuation: bool | None = None
    attribution_skill: str | None = None
    tool_use_result: Raw = Raw()
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    #: What a `progress` row reports, and for which call.
    data: Raw = Raw()
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
    compact_metadata: _CompactMetadata | None = None
    model_usage: dict[str, _ModelTotal] | None = None

    def total(self) -> Total:
        """Return what a `cost-state` row says."""
        models = [
            Usage(
                call_id="",
                model=model,
                input_tokens=of.inputTokens + of.cacheReadInputTokens + of.cacheCreationInputTokens,
                output_tokens=of.outputTokens,
                cache_read_tokens=of.cacheReadInputTokens,
                cache_write_tokens=of.cacheCreationInputTokens,
                cache_write_1h_tokens=of.cacheCreationEphemeral1hInputTokens,
                web_searches=of.webSearchRequests,
                host_cost_usd=of.costUSD,
            )
            for model, of in (self.model_usage or {}).items()
        ]
        return Total(self.session_id or "", models)


class Progress(Struct, rename="camel"):
    """The `data` of a `progress` row. If it is a sub-agent's, `message` is one of its rows."""

    agent_id: str | None = None
    message: ClaudeRow | str | None = None


PROGRESS = json.Decoder(Progress, strict=False)


class _Edit(Struct, rename="camel"):
    """The `toolUseResult` of an edit. Any other lacks `structuredPatch`, and does not decode."""

    structured_patch: Raw


EDIT = json.Decoder(_Edit)
ROW = json.Decoder(ClaudeRow, strict=False)
MESSAGE = json.Decoder(Message, strict=False)
