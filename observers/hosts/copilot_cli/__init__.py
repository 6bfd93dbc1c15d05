"""GitHub Copilot CLI: what it reports, and how our hooks are installed in it."""

import json
from collections.abc import Sequence

from observers.hosts.copilot_cli import hooks, transcript
from observers.hosts.engine import claude_dialect, obstacles
from observers.hosts.engine.hook_files import InstalledHook, OwnFile
from observers.hosts.engine.host import Host, SkillFolders, kinds, names
from observers.hosts.engine.obstacles import Obstacle, Situation
from observers.hosts.engine.setup import Settings
from observers.hosts.engine.transcript import Reader

_IN_A_PROJECT = (
    ".github/copilot/settings.local.json",
    ".github/copilot/settings.json",
    ".claude/settings.local.json",
    ".claude/settings.json",
)


def _render(hooks: Sequence[InstalledHook]) -> str:
    # An event that is spelt with a capital gets Claude Code's names of fields and tools.
    entries = {
        hook.event: [{"type": "command", "command": hook.command, "timeoutSec": hook.seconds}]
        for hook in hooks
    }
    return json.dumps({"version": 1, "hooks": entries}, indent=2) + "\n"


def _obstacle(at: Situation) -> Obstacle | None:
    folder = at.path.parents[1]
    own = [folder / "settings.json", folder / "config.json"]
    trusted, _ = obstacles.setting(own, "trustedFolders")
    if isinstance(trusted, list) and any(str(f) in trusted for f in (at.root, *at.root.parents)):
        own = [*(at.root / name for name in _IN_A_PROJECT), *own]
    return obstacles.switched_off("disableAllHooks", True, own, [])


_SETTINGS = Settings(
    folder=".copilot",
    variable="COPILOT_HOME",
    file="hooks/observers.json",
    hook_format=OwnFile(_render),
    program="copilot",
    package="@github/copilot",
    minimum="1.0.102",
    too_old="does not record the tokens of each request",
    obstacle=_obstacle,
    next_step="Start a new Copilot CLI session.",
)

HOST = Host(
    name="copilot-cli",
    title="Copilot CLI",
    provider="github",
    settings=_SETTINGS,
    resume="--resume",
    skills=SkillFolders(project=".github/skills", user=".copilot/skills"),
    envelope=hooks.envelope,
    handlers=hooks.HANDLERS,
    session_type=hooks.CopilotSession,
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
    own_state=transcript.own_state,
    output=hooks.output,
    questions=names("AskUserQuestion ask_user ExitPlanMode exit_plan_mode"),
    unannounced_forms=r"[\w.]+-",
    added_context=r"(?ms)^<(ide_selection|current_datetime|system_reminder)>.*?</\1>",
    direct=claude_dialect.DIRECT
    | names("AgentError BeforeSubAgentExecution AfterSubAgentExecution AfterCompaction"),
    inferred=names("AppCrash SkillInvoked PermissionResolved ModelSwitch"),
)
