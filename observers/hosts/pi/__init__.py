"""pi."""

from observers.hosts.engine import shim
from observers.hosts.engine.host import Host, SkillFolders, kinds, names
from observers.hosts.pi import hooks, setup

HOST = Host(
    name="pi",
    title="pi",
    provider="unknown",
    settings=setup.SETTINGS,
    skills=SkillFolders(project=".pi/skills", user=".pi/agent/skills"),
    pid_variable=shim.PID_VARIABLE,
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    ignored=frozenset([hooks.OTHER]),
    before_tool="tool_call",
    denial=shim.denial,
    tool_kinds=kinds(
        shell="bash powershell", read="read", edit="edit write", search="grep find ls"
    ),
    direct=names(
        """AppStartup AppShutdown SessionStart SessionRestore BeforeSessionEnd SessionEnd
        BeforeConversationTurn AfterConversationTurn AgentError BeforeToolExecution
        AfterToolExecution ToolError AfterFileEdit AfterModelCall ModelSwitch BeforeCompaction
        AfterCompaction"""
    ),
    inferred=names("AppCrash SkillInvoked PermissionResolved"),
)
