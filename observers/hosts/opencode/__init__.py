"""OpenCode."""

from observers.hosts.engine import shim
from observers.hosts.engine.host import Host, SkillFolders, kinds, names
from observers.hosts.opencode import hooks, setup

HOST = Host(
    name="opencode",
    title="OpenCode",
    provider="unknown",
    settings=setup.SETTINGS,
    skills=SkillFolders(project=".opencode/skills", user=".config/opencode/skills"),
    pid_variable=shim.PID_VARIABLE,
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    ignored=frozenset([hooks.OTHER]),
    before_tool="tool.execute.before",
    denial=shim.denial,
    tool_kinds=kinds(
        shell="bash",
        read="read",
        edit="edit write apply_patch",
        search="glob grep list lsp",
        web="webfetch websearch",
        agent="task",
        skill="skill",
    ),
    direct=names(
        """AppStartup AppShutdown SessionStart SessionRestore BeforeSessionEnd SessionEnd
        BeforeConversationTurn AfterConversationTurn AgentError BeforeToolExecution
        AfterToolExecution ToolError AfterFileEdit AfterModelCall BeforeCompaction AfterCompaction
        BeforeSubAgentExecution AfterSubAgentExecution PermissionRequested"""
    ),
    inferred=names("AppCrash ModelSwitch SkillInvoked PermissionResolved"),
)
