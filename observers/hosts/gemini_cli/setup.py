"""How Gemini CLI is connected."""

import os
from contextlib import suppress
from pathlib import Path

from observers.hosts.engine import obstacles
from observers.hosts.engine.hook_files import Merged
from observers.hosts.engine.obstacles import Obstacle, Situation
from observers.hosts.engine.setup import Settings


def _obstacle(at: Situation) -> Obstacle | None:
    folder = obstacles.system_folder(
        "etc/gemini-cli", macos="Library/Application Support/GeminiCli"
    )
    system = _named_by("GEMINI_CLI_SYSTEM_SETTINGS_PATH", folder / "settings.json")
    defaults = _named_by("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", system.parent / "system-defaults.json")
    own = [at.path, defaults]
    if trusted := _is_trusted(at, [system, *own]):
        own.insert(0, at.root / ".gemini/settings.json")
    if obstacle := obstacles.switched_off("hooksConfig.enabled", False, own, [system]):
        return obstacle
    for path in (system, *own):
        disabled, _ = obstacles.setting([path], "hooksConfig.disabled")
        if isinstance(disabled, list) and any(command in disabled for command in at.ours):
            cause = f"`hooksConfig.disabled` names our hook in {path}"
            return obstacles.blocked_by(cause, managed=path == system)
    if trusted:
        return None
    return Obstacle(
        "Gemini CLI does not trust this folder, and runs no hook in it",
        "Start `gemini` here and trust the folder, or use /permissions.",
    )


def _is_trusted(at: Situation, settings: list[Path]) -> bool:
    if os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    if obstacles.setting(settings, "security.folderTrust.enabled")[0] is False:
        return True
    file = _named_by("GEMINI_CLI_TRUSTED_FOLDERS_PATH", at.path.with_name("trustedFolders.json"))
    rules = obstacles.read_settings(file)
    for folder in sorted(rules.data, key=len, reverse=True):
        with suppress(OSError, ValueError):
            scope = Path(os.path.realpath(folder))
            scope = scope.parent if rules.get(folder) == "TRUST_PARENT" else scope
            # A rule may spell its folder in another letter case, where the file system allows.
            if any(map(scope.samefile, (at.root, *at.root.parents))):
                return bool(rules.get(folder) != "DO_NOT_TRUST")
    return False


def _named_by(variable: str, usual: Path) -> Path:
    return Path(os.environ.get(variable) or usual)


SETTINGS = Settings(
    folder=".gemini",
    variable="GEMINI_CLI_HOME",
    below_variable=".gemini",
    file="settings.json",
    hook_format=Merged("Gemini CLI", comments=True, per_second=1000),
    program="gemini",
    package="@google/gemini-cli",
    minimum="0.26.0",
    too_old="does not run our hooks",
    obstacle=_obstacle,
    next_step="Start a new Gemini CLI session. It runs hooks only in folders that it trusts.",
)
