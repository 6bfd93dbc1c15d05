"""OpenCode."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.e2e.agents.npm import PLATFORM
from tests.support import write

SETTINGS = {
    "model": "anthropic/claude-sonnet-4-5",
    "provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"}}},
}
OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
VARIABLES = {"npm_config_offline": "true", **{f"OPENCODE_DISABLE_{name}": "1" for name in OFF}}


class OpenCode(Driver):
    host = "opencode"
    pin = ("opencode-ai", "1.19.5")
    binary = f"opencode-{PLATFORM}/bin/opencode"
    variables = VARIABLES

    def set_up(self):
        self.env["PWD"] = str(self.project)
        write(self.home / ".config/opencode/opencode.json", json.dumps(SETTINGS))

    def command(self, prompt, resume):
        return [self.executable(), "run", *(["--continue"] if resume else []), prompt]

    def shell(self, command):
        return ["bash", {"command": command}]

    def create(self, name, line):
        return ["write", {"filePath": str(self.project / name), "content": line + "\n"}]

    def use_skill(self, name):
        return ["skill", {"name": name}]

    def delegate(self, prompt):
        return ["task", {"description": "d", "prompt": prompt, "subagent_type": "general"}]
