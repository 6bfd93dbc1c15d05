"""A sample of each event. Together they make up one session, in which an agent fixes a test.

Of the events that coding agents give, a sample fills only the fields that some agent fills.
"""

from typing import Any

from observers import events as e
from observers.events import Event
from observers.util.text import suggestion

_Fields = dict[str, Any]

_SESSION: _Fields = {"session_id": "sample-session"}
_TURN = {**_SESSION, "turn_id": "sample-turn"}
_PROMPT = "The date parser's test fails. Fix it."
_PLAN = "I will run the test first."
_MODEL = "claude-sonnet-4-5"
_COMMAND = {"command": "pytest tests/test_dates.py"}
_OUTPUT = "12 passed in 1.62s"
_MISSING, _NOT_FOUND = "/home/ada/app/src/date.py", "No such file or directory: 'src/date.py'"
_EDITED = "/home/ada/app/src/dates.py"
_DIFF = f'--- {_EDITED}\n+++ {_EDITED}\n@@ -1 +1 @@\n-ZONE = "local"\n+ZONE = "UTC"\n'
_MESSAGES = [{"role": "user", "content": _PROMPT}]

_START = {"config": {"model": _MODEL, "permission_mode": "default"}}
_ORIGIN = {"user": "ada", "machine": "laptop", "branch": "main"}
_PLUGIN = {"name": "github", "scope": "user", "path": "/home/ada/.agents/plugins/github"}
_SKILL = {"name": "changelog", "scope": "project", "path": "/home/ada/app/.agents/skills/changelog"}
_ITERATION = {**_TURN, "iteration": 1, "messages": _MESSAGES}
_REQUEST = {**_TURN, "model": _MODEL, "provider": "anthropic", "call_id": "sample-request"}
_CALL = {**_TURN, "tool_name": "Bash", "call_id": "sample-call", "arguments": _COMMAND, **_COMMAND}
_SUB_AGENT = {
    **_TURN,
    "agent_id": "sample-agent",
    "name": "code-reviewer",
    "prompt": "Review the change to src/dates.py.",
}
_COMPACTION = {**_TURN, "trigger": "auto", "tokens_before": 164_200}
_CHECKPOINT = {**_SESSION, "quality_score": 86, "metadata": {"commit": "4f2a9c1", "files": 1}}
_REFLECTION = {**_SESSION, "content": "Dates in this project are UTC.", "tags": ["dates", "tests"]}


#: In the order in which a host would send them.
STORY: dict[type[Event], _Fields] = {
    e.AppStartup: {"reason": "startup", **_START},
    e.TrustVerification: {"decision": "trusted", "reason": "the project is trusted", **_SKILL},
    e.BeforePluginConnect: _PLUGIN,
    e.AfterPluginConnect: {**_PLUGIN, "duration_ms": 212.0},
    e.BeforeSkillLoad: _SKILL,
    e.AfterSkillLoad: {**_SKILL, "duration_ms": 3.0},
    e.SessionStart: {**_SESSION, "reason": "startup", **_START, **_ORIGIN},
    e.SessionRestore: {**_SESSION, "reason": "resume", **_START, **_ORIGIN},
    e.BeforeConversationTurn: {**_TURN, "prompt": _PROMPT},
    e.BeforeIteration: _ITERATION,
    e.BeforeModelCall: {**_REQUEST, "messages": _MESSAGES},
    e.AfterModelCall: {
        **_REQUEST,
        "duration_ms": 2310.0,
        "response": _PLAN,
        "input_tokens": 12_480,
        "output_tokens": 96,
        "cache_read_tokens": 11_200,
        "cache_write_tokens": 840,
        "cost_usd": 0.00927,
        "context_window": 200_000,
    },
    e.BeforeToolExecution: {**_CALL, "tool_kind": "shell"},
    e.PermissionRequested: {**_CALL, "reason": "no rule allows this command"},
    e.PermissionResolved: {**_CALL, "decision": "allowed", "reason": "the user approved it"},
    e.AfterToolExecution: {
        **_CALL,
        "tool_kind": "shell",
        "duration_ms": 1840.0,
        "result": _OUTPUT,
        "output": _OUTPUT,
        "exit_code": 0,
    },
    e.ToolError: {
        **_TURN,
        "tool_name": "Read",
        "tool_kind": "read",
        "call_id": "sample-failed-call",
        "arguments": {"file_path": _MISSING},
        "paths": [_MISSING],
        "error": _NOT_FOUND,
        "error_type": "FileNotFoundError",
        "output": _NOT_FOUND,
    },
    e.AfterFileEdit: {
        **_TURN,
        "path": _EDITED,
        "tool_name": "Edit",
        "call_id": "sample-edit",
        "diff": _DIFF,
    },
    e.SkillInvoked: {**_TURN, **_SKILL},
    e.BeforeSubAgentExecution: _SUB_AGENT,
    e.AfterSubAgentExecution: {**_SUB_AGENT, "duration_ms": 8420.0, "response": "No problems."},
    e.AfterIteration: {
        **_ITERATION,
        "duration_ms": 12_730.0,
        "response": _PLAN,
        "tool_calls": [{"id": "sample-call", "name": "Bash", "arguments": _COMMAND}],
    },
    e.BeforeCompaction: _COMPACTION,
    e.AfterCompaction: {**_COMPACTION, "tokens_after": 18_900, "duration_ms": 14_050.0},
    e.AgentError: {**_TURN, "error": "429 Too Many Requests", "error_type": "RateLimitError"},
    e.ModelSwitch: {**_TURN, "model": "claude-haiku-4-5", "previous_model": _MODEL},
    e.AfterConversationTurn: {
        **_TURN,
        "prompt": _PROMPT,
        "duration_ms": 31_600.0,
        "response": "The parser ignored time zones. All 12 tests pass now.",
        "iterations": 3,
        "input_tokens": 38_950,
        "output_tokens": 712,
        "cost_usd": 0.0315,
        "background_tasks": 0,
    },
    e.BeforeCheckpoint: _CHECKPOINT,
    e.AfterCheckpoint: {**_CHECKPOINT, "duration_ms": 140.0},
    e.BeforeReflectionStore: _REFLECTION,
    e.AfterReflectionStore: {**_REFLECTION, "duration_ms": 18.0},
    e.SessionRollback: {**_SESSION, "reason": "rewind"},
    e.BeforeSessionEnd: {**_SESSION, "reason": "exit"},
    e.SessionEnd: {**_SESSION, "reason": "exit"},
    e.BeforeSkillUnload: _SKILL,
    e.AfterSkillUnload: {**_SKILL, "duration_ms": 1.0},
    e.BeforePluginDisconnect: _PLUGIN,
    e.AfterPluginDisconnect: {**_PLUGIN, "duration_ms": 9.0},
    e.AppCrash: {"reason": "crash", "error": "the agent ended without closing its session"},
    e.AppShutdown: {"reason": "exit"},
}


def sample(event: type[Event] | str, /, **fields: Any) -> Event:
    """Return a realistic, read-only event of a class, name or alias, with `fields` changed.

    Each has a new id and the present time. The two samples of a pair share their other ids.
    """
    kind = e.resolve(event)
    known = kind.__struct_fields__
    for name in fields:
        if name not in known:
            hint = suggestion(name, known) or f" It has: {', '.join(known)}."
            raise TypeError(f"{kind.__name__} has no field {name!r}.{hint}")
    return e.from_dict({"host": "sample", **STORY[kind], **fields, "event": kind.__name__})
