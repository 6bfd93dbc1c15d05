"""Pruning entries, and the summary of each session that stays in their place."""

import sqlite3
from collections.abc import Sequence

_PROMPT_CHARS = 200
_HOUR = 3600 * 10**6
#: The two events of a failed call come within so many microseconds of each other.
_PAIRED_WITHIN = 60 * 10**6


def _field(name: str, row: str = "entries") -> str:
    return f"json_extract({row}.body, '$.{name}')"


def _same_failure(end: str, error: str) -> str:
    """Return the condition that two rows are the end and the `ToolError` of one call."""
    return f"""{end}.event = 'AfterToolExecution' AND {error}.event = 'ToolError'
        AND {end}.session = {error}.session AND {_field("status", end)} = 'error'
        AND {_field("call_id", end)} IS {_field("call_id", error)}
        AND {_field("tool_name", end)} IS {_field("tool_name", error)}"""


_NEAR = f"other.time BETWEEN entries.time - {_PAIRED_WITHIN} AND entries.time + {_PAIRED_WITHIN}"
_LONE_ERROR = f"""(event = 'ToolError' AND NOT EXISTS (SELECT 1 FROM entries AS other
    WHERE {_NEAR} AND {_same_failure("other", "entries")}))"""
_FAILED = f"(event = 'AfterToolExecution' AND {_field('status')} IS 'error')"
#: The counts of a summary, each with the entries that add one to it.
COUNTS = {
    "events": "1",
    "turns": f"event = 'AfterConversationTurn' AND {_field('origin')} IS NOT 'agent'",
    "tool_calls": f"event = 'AfterToolExecution' OR {_LONE_ERROR}",
    "tool_errors": f"{_FAILED} OR {_LONE_ERROR}",
    "sub_agents": "event = 'AfterSubAgentExecution'",
    "compactions": "event = 'AfterCompaction'",
}
_CHOSEN = "FROM entries WHERE id IN pruning"
_SUMMARIZE = f"""INSERT INTO summaries
    SELECT session, time / {_HOUR}, time, time, project, {_field("host")},
        CASE event WHEN 'BeforeConversationTurn'
            THEN substr({_field("prompt")}, 1, {_PROMPT_CHARS}) END,
        {", ".join(COUNTS.values())}
    {_CHOSEN} AND event NOT NULL AND session NOT NULL ORDER BY time
    ON CONFLICT (session, hour) DO UPDATE SET
        time = min(time, excluded.time), last = max(last, excluded.last),
        prompt = coalesce(prompt, excluded.prompt),
        {", ".join(f"{name} = {name} + excluded.{name}" for name in COUNTS)}"""


def prune(connection: sqlite3.Connection, condition: str, parameters: Sequence[object]) -> int:
    """Within a transaction, replace entries by their summaries. Return how many were deleted."""
    run = connection.execute
    run("CREATE TEMP TABLE pruning (id INTEGER PRIMARY KEY)")
    run(f"INSERT INTO pruning SELECT id FROM entries WHERE {condition}", parameters)
    # A `ToolError` that outlived its call's end would be counted as another call.
    run(f"""INSERT OR IGNORE INTO pruning SELECT other.id FROM entries CROSS JOIN entries AS other
        WHERE entries.id IN pruning AND {_NEAR} AND {_same_failure("entries", "other")}""")
    run(_SUMMARIZE)
    keep_first_prompts(connection, f"session IN (SELECT session {_CHOSEN})")
    run(f"UPDATE usage SET pruned = 1 WHERE uid IN (SELECT uid {_CHOSEN})")
    run(f"DELETE FROM twins WHERE live IN (SELECT uid {_CHOSEN} AND event != 'AfterModelCall')")
    number = run(f"DELETE {_CHOSEN}").rowcount
    run("DROP TABLE pruning")
    return number


def keep_first_prompts(connection: sqlite3.Connection, sessions: str) -> None:
    """Keep only the first prompt in the summaries of each session that fits an SQL condition."""
    connection.execute(f"""UPDATE summaries SET prompt = NULL
        WHERE {sessions} AND prompt NOT NULL AND EXISTS (SELECT 1 FROM summaries AS earlier
            WHERE earlier.session = summaries.session AND earlier.hour < summaries.hour
            AND earlier.prompt NOT NULL)""")
