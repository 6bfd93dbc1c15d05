"""The parts of Codex's rows that we read. The decoder skips all the rest."""

from typing import Any

from msgspec import Raw, Struct, json

from observers.hosts.engine.lines import Count, Time


class CodexTokens(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None


class _Counts(Struct):
    total_token_usage: CodexTokens | None = None
    last_token_usage: CodexTokens | None = None
    model_context_window: Count | None = None


class _TurnSettings(Struct):
    model: str | None = None
    service_tier: str | None = None


class _Review(Struct):
    parent_turn_id: str | None = None
    model: str | None = None


class _Git(Struct):
    branch: str | None = None


class CodexPart(Struct):
    text: str | None = None


class Item(Struct):
    """What an `item_completed` event is about."""

    type: str = ""
    id: str | None = None
    status: str | None = None
    exit_code: int | None = None
    stderr: str | None = None
    error: Any = None
    content: list[CodexPart] | str | None = None
    command: Any = None
    source: Any = None
    changes: Any = None
    aggregated_output: Raw = Raw()


class Body(Item):
    """A row's payload, of whatever type."""

    timestamp: Time | None = None
    session_id: str | None = None
    thread_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    subagent_history_start_ordinal: int | None = None
    history_base: Any = None
    agent_role: str | None = None
    originator: str | None = None
    cwd: str | None = None
    git: _Git | None = None
    turn_id: str | None = None
    root_turn_id: str | None = None
    model: str | None = None
    thread_settings: _TurnSettings | None = None
    response_id: str | None = None
    usage: CodexTokens | None = None
    token_usage: CodexTokens | None = None
    guardian: _Review | None = None
    info: _Counts | None = None
    model_context_window: Count | None = None
    rate_limits: Any = None
    role: str | None = None
    message: Any = None
    item: Item | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: str | list[CodexPart] | dict[str, Any] | None = None
    success: bool | None = None


class RolloutRow(Body):
    """An envelope. The oldest files have bare payloads, after a bare header."""

    ordinal: int | None = None
    payload: Raw = Raw()


ROW = json.Decoder(RolloutRow, strict=False)
BODY = json.Decoder(Body, strict=False)
