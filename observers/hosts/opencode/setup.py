"""How OpenCode is connected."""

from pathlib import Path

from observers.hosts.engine import obstacles, shim
from observers.hosts.engine.setup import Settings

SETTINGS = Settings(
    folder=".config/opencode",
    variable="XDG_CONFIG_HOME",
    below_variable="opencode",
    file="plugins/observers.js",
    hook_format=shim.hook_format(Path(__file__).with_name("plugin.js")),
    program="opencode",
    package="opencode-ai",
    minimum="1.15.13",
    too_old="does not tell a plugin when it exits, so that each exit looks like a crash",
    obstacle=lambda situation: obstacles.switched_off_by("OPENCODE_PURE"),
    next_step="Start OpenCode again. It loads plugins when it starts.",
)
