"""Claude Code."""

from observers.hosts.claude_code import hooks, plugins, setup, transcript
from observers.hosts.engine import claude_dialect
from observers.hosts.engine.host import Host, SkillFolders, kinds, names

HOST = Host(
    name="claude-code",
    title="Claude Code",
    provider="anthropic",
    settings=setup.SETTINGS,
    skills=SkillFolders(
        project=".claude/skills", user=".claude/skills", reads_shared=False, project_first=False
    ),
    plugins=plugins.PLUGINS,
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    # A third of the hooks that a tool call starts, and the transcript says the same.
    unsubscribed=names("PostToolBatch"),
    ignored=names(
        """Notification PreModelSwitch Setup InstructionsLoaded CwdChanged MessageDisplay
        PermissionDenied TeammateIdle TaskCreated TaskCompleted Elicitation ElicitationResult
        ConfigChange FileChanged DirectoryAdded WorktreeCreate WorktreeRemove"""
    ),
    before_tool="PreToolUse",
    denial=claude_dialect.denial,
    tool_kinds=kinds(
        shell="Bash PowerShell",
        read="Read NotebookRead",
        edit="Edit MultiEdit Write NotebookEdit",
        search="Grep Glob LS",
        web="WebFetch WebSearch",
        agent="Agent Task",
        skill="Skill",
    ),
    reader=transcript.READER,
    pid_variable="CLAUDE_PID",
    direct=claude_dialect.DIRECT
    | names(
        "AgentError ModelSwitch BeforeSubAgentExecution AfterSubAgentExecution AfterCompaction"
    ),
    inferred=claude_dialect.INFERRED,
)
