"""How Qwen Code is connected."""

import os
from pathlib import Path

from observers.hosts.engine import obstacles
from observers.hosts.engine.hook_files import Merged
from observers.hosts.engine.obstacles import Obstacle, Situation
from observers.hosts.engine.setup import Settings


def _obstacle(at: Situation) -> Obstacle | None:
    folder = obstacles.system_folder("etc/qwen-code", macos="Library/Application Support/QwenCode")
    system = Path(os.environ.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or folder / "settings.json")
    defaults = os.environ.get("QWEN_CODE_SYSTEM_DEFAULTS_PATH")
    own = [at.root / ".qwen/settings.json", at.path]
    own.append(Path(defaults or system.with_name("system-defaults.json")))
    return obstacles.switched_off(
        "disableAllHooks", True, own, [system]
    ) or obstacles.switched_off_by("QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE")


SETTINGS = Settings(
    folder=".qwen",
    variable="QWEN_HOME",
    file="settings.json",
    hook_format=Merged("Qwen Code", comments=True),
    program="qwen",
    package="@qwen-code/qwen-code",
    minimum="0.23.4",
    too_old="takes a hook's timeout for milliseconds, and kills ours",
    obstacle=_obstacle,
    next_step="Start a new Qwen Code session.",
)
