"""Codex."""

from observers.hosts.codex import hooks, plugins, setup, transcript
from observers.hosts.engine import claude_dialect
from observers.hosts.engine.host import Host, SkillFolders, kinds, names

HOST = Host(
    name="codex",
    title="Codex",
    provider="openai",
    settings=setup.SETTINGS,
    skills=SkillFolders(project=".codex/skills", user=".codex/skills", built_in=".system"),
    plugins=plugins.PLUGINS,
    envelope=claude_dialect.envelope,
    handlers=hooks.HANDLERS,
    before_tool="PreToolUse",
    denial=claude_dialect.denial,
    tool_kinds=kinds(
        shell="Bash shell shell_command exec_command",
        read="view_image read_file",
        edit="apply_patch",
        search="grep_files list_dir",
        web="web_search",
        agent="spawn_agent multi_agent_v1wait_agent wait_agent",
    ),
    reader=transcript.READER,
    row_handlers={"titled": hooks.titled},
    direct=claude_dialect.DIRECT
    | names("BeforeSubAgentExecution AfterSubAgentExecution AfterCompaction"),
    inferred=claude_dialect.INFERRED | names("AgentError ModelSwitch"),
)
