"""The tables beside `entries`: what outlives pruning, and what importing must remember.

The first release refuses a journal with another `user_version`, and its daemon may still be running
after an upgrade. So that number stays, these tables have a version of their own, and triggers fill
them, whichever release writes or prunes an entry.
"""

import sqlite3

VERSION = 1
#: How the id of an event that was read from a transcript begins.
PAST = "past-"
_BATCH = 20_000


def _field(name: str, row: str = "NEW") -> str:
    return f"json_extract({row}.body, '$.{name}')"


NOT_FOR_PRICING = (
    *("event", "event_id", "timestamp", "session_id", "host", "project", "turn_id", "agent_id"),
    *("call_id", "messages", "response", "prompt", "error", "status", "duration_ms"),
    *("iterations", "cost_usd"),
)
_PATHS = ", ".join(f"'$.{name}'" for name in NOT_FOR_PRICING)
# Patching an empty object drops the nulls.
_FIGURES = f"json_patch('{{}}', json_remove(NEW.body, {_PATHS}))"
_IS_USAGE = "NEW.event IN ('AfterModelCall', 'AfterConversationTurn')"
_IS_START = "NEW.event IN ('SessionStart', 'SessionRestore')"
# These two take the entry as `NEW`: from a trigger or, for an older journal, from `{source}`.
# Some hosts count tokens only at a turn's end. That counts in a session where no call has any.
_KEEP_USAGE = f"""INSERT INTO usage (uid, time, session, project, host, request, is_call, figures)
    SELECT NEW.uid, NEW.time, NEW.session, NEW.project, {_field("host")}, {_field("call_id")},
        NEW.event = 'AfterModelCall', {_FIGURES.replace("{}", "{{}}")}
    {{source}} {_IS_USAGE} AND (NEW.event = 'AfterModelCall' OR {_field("partial")}
        OR coalesce({_field("input_tokens")}, {_field("output_tokens")}) IS NOT NULL)
    ON CONFLICT (uid) DO UPDATE
    SET time = excluded.time, figures = excluded.figures, pruned = 0, priced = NULL"""
_KEEP_START = f"""INSERT INTO starts (session, time, project, user, machine, branch)
    SELECT NEW.session, NEW.time, NEW.project, {_field("user")}, {_field("machine")},
        {_field("branch")}
    {{source}} {_IS_START} AND NEW.session IS NOT NULL
    ON CONFLICT (session, time) DO NOTHING"""
_USAGE_STEPS = f"BEGIN {_KEEP_USAGE.format(source='WHERE')}; END"

#: The counts of a summary, each with the entries that add one to it.
COUNTS = {
    "events": "1",
    "turns": "OLD.event = 'AfterConversationTurn'",
    "tool_calls": "OLD.event = 'AfterToolExecution'",
    "tool_errors": f"OLD.event = 'AfterToolExecution' AND {_field('status', 'OLD')} IS 'error'",
    "sub_agents": "OLD.event = 'AfterSubAgentExecution'",
    "compactions": "OLD.event = 'AfterCompaction'",
}

_SCHEMA = (
    # One row. Entries up to `unread` are older than these tables, and have yet to be copied to
    # them. While `erasing` is set, what is deleted leaves no summary.
    "CREATE TABLE additions (version INTEGER, unread INTEGER, erasing INTEGER)",
    f"INSERT INTO additions SELECT {VERSION}, coalesce(max(id), 0), 0 FROM entries",
    # `figures` is the part of the event that its price depends on. The last five columns are
    # worked out from it, and hold for the prices that `priced` stands for.
    """CREATE TABLE usage (
        uid TEXT NOT NULL UNIQUE, time INTEGER NOT NULL, session TEXT, project TEXT, host TEXT,
        request TEXT, is_call INTEGER NOT NULL, figures TEXT NOT NULL,
        pruned INTEGER NOT NULL DEFAULT 0,
        priced INTEGER, input INTEGER, output INTEGER, cost REAL, whole INTEGER
    )""",
    "CREATE INDEX usage_by_session ON usage (session)",
    "CREATE INDEX usage_by_request ON usage (request)",
    "CREATE INDEX usage_pruned ON usage (time) WHERE pruned",
    """CREATE TABLE starts (
        session TEXT, time INTEGER, project TEXT, user TEXT, machine TEXT, branch TEXT,
        PRIMARY KEY (session, time)
    ) WITHOUT ROWID""",
    # What pruning has taken of one hour of one session, from `time` to `last`.
    f"""CREATE TABLE summaries (
        session TEXT, hour INTEGER, time INTEGER, last INTEGER, project TEXT, host TEXT,
        prompt TEXT, {", ".join(f"{name} INTEGER" for name in COUNTS)},
        PRIMARY KEY (session, hour)
    ) WITHOUT ROWID""",
    # The sessions that were read from transcripts. `due` says that `twins` has work to do.
    "CREATE TABLE past (session TEXT PRIMARY KEY, due INTEGER) WITHOUT ROWID",
    "CREATE INDEX past_due ON past (due) WHERE due",
    "CREATE TABLE twins (past TEXT PRIMARY KEY, live TEXT UNIQUE) WITHOUT ROWID",
    # These two are keyed by hashes, so that they name nothing that was purged.
    """CREATE TABLE sources (
        key INTEGER PRIMARY KEY, size INTEGER, modified REAL, since INTEGER, settled INTEGER,
        problem TEXT
    )""",
    "CREATE TABLE purged (key INTEGER PRIMARY KEY, until INTEGER)",
    # An import stores a call's usage ahead of its entry, which is quicker than parsing the body.
    f"""CREATE TRIGGER keep_usage AFTER INSERT ON entries WHEN {_IS_USAGE}
        AND NOT EXISTS (SELECT 1 FROM usage WHERE uid = NEW.uid AND NOT pruned) {_USAGE_STEPS}""",
    f"""CREATE TRIGGER correct_usage AFTER UPDATE OF body ON entries WHEN {_IS_USAGE}
        {_USAGE_STEPS}""",
    f"""CREATE TRIGGER keep_start AFTER INSERT ON entries WHEN {_IS_START}
        BEGIN {_KEEP_START.format(source="WHERE")}; END""",
    f"""CREATE TRIGGER note_overlap AFTER INSERT ON entries
        WHEN NEW.event IS NOT NULL AND NEW.uid NOT GLOB '{PAST}*'
        BEGIN UPDATE past SET due = 1 WHERE session = NEW.session AND NOT due; END""",
    f"""CREATE TRIGGER summarize AFTER DELETE ON entries
        WHEN OLD.event IS NOT NULL AND NOT (SELECT erasing FROM additions)
    BEGIN
        UPDATE usage SET pruned = 1 WHERE uid = OLD.uid;
        DELETE FROM twins WHERE live = OLD.uid AND OLD.event != 'AfterModelCall';
        INSERT INTO summaries SELECT
            OLD.session, OLD.time / 3600000000, OLD.time, OLD.time, OLD.project,
            {_field("host", "OLD")},
            CASE OLD.event WHEN 'BeforeConversationTurn'
                THEN substr({_field("prompt", "OLD")}, 1, 200) END,
            {", ".join(COUNTS.values())}
        WHERE OLD.session IS NOT NULL
        ON CONFLICT (session, hour) DO UPDATE SET
            time = min(time, excluded.time), last = max(last, excluded.last),
            prompt = coalesce(prompt, excluded.prompt),
            {", ".join(f"{name} = {name} + excluded.{name}" for name in COUNTS)};
    END""",
)


def state(connection: sqlite3.Connection) -> tuple[int, int]:
    """Return the version of these tables, or 0, and the last entry that they have yet to read."""
    if not connection.execute("PRAGMA table_info(additions)").fetchall():
        return 0, 0
    [found] = connection.execute("SELECT version, unread FROM additions").fetchall()
    return found[0], found[1]


def advance(connection: sqlite3.Connection) -> bool:
    """Take one short step of the upgrade, within a transaction, and say whether more remain."""
    if state(connection)[0] == 0:
        for statement in _SCHEMA:
            connection.execute(statement)
    last = state(connection)[1]
    below = "SELECT id FROM entries WHERE id <= ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    [(rest,)] = connection.execute(below, (last, _BATCH)).fetchall() or [(0,)]
    source = f"FROM entries AS NEW WHERE id > {rest} AND id <= {last} AND"
    for statement in (_KEEP_USAGE, _KEEP_START):
        connection.execute(statement.format(source=source))
    connection.execute("UPDATE additions SET unread = ?", (rest,))
    return bool(rest)
