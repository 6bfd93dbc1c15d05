"""Qwen Code."""

from observers.hosts.engine import claude_dialect, common
from observers.hosts.engine.host import Host, SkillFolders, kinds, names
from observers.hosts.engine.transcript import Reader
from observers.hosts.qwen_code import hooks, setup, transcript

HOST = Host(
    name="qwen-code",
    title="Qwen Code",
    provider="qwen",
    settings=setup.SETTINGS,
    skills=SkillFolders(project=".qwen/skills", user=".qwen/skills"),
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    matchers={"Notification": "idle_prompt"},
    ignored=names("InstructionsLoaded PermissionDenied MessageDisplay TodoCreated TodoCompleted"),
    before_tool="PreToolUse",
    denial=claude_dialect.denial,
    tool_kinds=kinds(
        shell="run_shell_command",
        read="read_file",
        edit="edit write_file notebook_edit",
        search="glob grep_search list_directory",
        web="web_fetch web_search",
        agent="agent",
        skill="skill",
    ),
    reader=Reader(facts=transcript.facts),
    row_handlers={"model": common.model_answered},
    direct=claude_dialect.DIRECT
    | names("AgentError BeforeSubAgentExecution AfterSubAgentExecution AfterCompaction"),
    inferred=claude_dialect.INFERRED | names("ModelSwitch"),
)
