"""Gemini CLI."""

from observers.hosts.engine import claude_dialect
from observers.hosts.engine.host import Host, SkillFolders, kinds, names
from observers.hosts.gemini_cli import hooks, plugins, setup, transcript

HOST = Host(
    name="gemini-cli",
    title="Gemini CLI",
    provider="google",
    settings=setup.SETTINGS,
    skills=SkillFolders(project=".gemini/skills", user=".gemini/skills"),
    plugins=plugins.PLUGINS,
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    matchers={"PreCompress": "manual"},
    ignored=names("BeforeToolSelection"),
    before_tool="BeforeTool",
    denial=lambda reason: {"decision": "deny", "reason": reason},
    tool_kinds=kinds(
        shell="run_shell_command",
        read="read_file read_many_files",
        edit="replace write_file",
        search="glob grep_search search_file_content list_directory",
        web="web_fetch google_web_search",
        agent="invoke_agent delegate_to_agent",
        skill="activate_skill",
    ),
    uncounted=("web",),
    reader=transcript.READER,
    direct=claude_dialect.DIRECT | names("BeforeModelCall"),
    inferred=claude_dialect.INFERRED
    | names("ModelSwitch BeforeSubAgentExecution AfterSubAgentExecution AfterCompaction"),
)
