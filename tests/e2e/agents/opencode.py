"""OpenCode."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.e2e.agents.codex import Codex
from tests.e2e.agents.npm import PLATFORM, modules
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
    skills = ".opencode/skills"
    ready = "Ask anything"
    settings = SETTINGS

    def set_up(self):
        self.env["PWD"] = str(self.project)
        # Its skill tool needs ripgrep, and would download it. Codex's package has one.
        [ripgrep] = modules(*Codex.pin).glob("@openai/*/vendor/*/*/rg")
        self.env["PATH"] += f":{ripgrep.parent}"
        self.configure()

    def configure(self, **settings):
        """Add to its settings."""
        self.settings = self.settings | settings
        write(self.home / ".config/opencode/opencode.json", json.dumps(self.settings))

    def command(self, prompt, resume):
        # With no title it asks the model for one, and reports no tokens for that.
        options = ["--continue"] if resume else ["--title", "Work"]
        # It puts quotes round an argument that has a space.
        return [self.executable(), "run", *options, *prompt.split()]

    def interactive(self):
        self.configure(permission={"bash": "ask"})
        return [self.executable()]

    def unasked(self):
        return [self.executable()]

    def shell(self, command):
        return ["bash", {"command": command, "description": "Run it"}]

    def read(self, name):
        return ["read", {"filePath": str(self.project / name)}]

    def edit(self, name, old, new):
        return ["edit", {"filePath": str(self.project / name), "oldString": old, "newString": new}]

    def create(self, name, line):
        return ["write", {"filePath": str(self.project / name), "content": line + "\n"}]

    def use_skill(self, name):
        return ["skill", {"name": name}]

    def delegate(self, prompt):
        return ["task", {"description": "d", "prompt": prompt, "subagent_type": "general"}]
