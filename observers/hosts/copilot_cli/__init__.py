"""GitHub Copilot CLI."""

from observers.hosts.copilot_cli import hooks, setup, transcript
from observers.hosts.engine import claude_dialect
from observers.hosts.engine.host import Host, SkillFolders, kinds, names
from observers.hosts.engine.transcript import Reader

HOST = Host(
    name="copilot-cli",
    title="Copilot CLI",
    provider="github",
    settings=setup.SETTINGS,
    skills=SkillFolders(project=".github/skills", user=".copilot/skills"),
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    # It comes for calls that are allowed already, too.
    ignored=names("PermissionRequest"),
    before_tool="PreToolUse",
    denial=claude_dialect.denial,
    tool_kinds=kinds(
        shell="Bash",
        read="Read",
        edit="Edit Write apply_patch",
        search="Grep Glob",
        web="WebFetch WebSearch",
        agent="Agent",
        skill="skill",
    ),
    reader=Reader(facts=transcript.facts),
    row_handlers=hooks.ROW_HANDLERS,
    direct=claude_dialect.DIRECT
    | names("AgentError BeforeSubAgentExecution AfterSubAgentExecution AfterCompaction"),
    inferred=names("AppCrash SkillInvoked PermissionResolved ModelSwitch"),
)
