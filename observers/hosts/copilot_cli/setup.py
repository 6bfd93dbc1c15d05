"""How Copilot CLI is connected."""

import json
from collections.abc import Sequence

from observers.hosts.engine import obstacles
from observers.hosts.engine.hook_files import InstalledHook, OwnFile
from observers.hosts.engine.obstacles import Obstacle, Situation
from observers.hosts.engine.setup import Settings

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


SETTINGS = Settings(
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
