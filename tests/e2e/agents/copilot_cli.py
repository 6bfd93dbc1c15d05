"""Copilot CLI."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.e2e.agents.npm import FOLDER, PLATFORM
from tests.support import write

VARIABLES = {
    "COPILOT_OFFLINE": "true",
    "COPILOT_AUTO_UPDATE": "false",
    # Otherwise it unpacks itself again in each throw-away home folder.
    "COPILOT_PKG_CACHE_HOME": str(FOLDER / "copilot-unpacked"),
    "COPILOT_MODEL": "claude-sonnet-4.5",
    "COPILOT_PROVIDER_TYPE": "anthropic",
    "COPILOT_PROVIDER_BASE_URL": URL,
    "COPILOT_PROVIDER_API_KEY": "dummy",
}


class CopilotCli(Driver):
    host = "copilot-cli"
    pin = ("@github/copilot", "1.0.102")
    binary = f"@github/copilot-{PLATFORM}/copilot"
    ready = "? help"
    variables = VARIABLES

    def set_up(self):
        trusted = {"trustedFolders": [str(self.project)]}
        write(self.home / ".copilot/config.json", json.dumps(trusted))

    def interactive(self):
        return [self.executable()]

    def command(self, prompt, resume):
        again = ["--continue"] if resume else []
        return [self.executable(), "-p", prompt, "--allow-all-tools", *again]

    def unasked(self):
        return [self.executable(), "--allow-all-tools"]

    def shell(self, command):
        return ["bash", {"command": command, "description": "d"}]

    def read(self, name):
        return ["view", {"path": str(self.project / name)}]

    def edit(self, name, old, new):
        return ["edit", {"path": str(self.project / name), "old_str": old, "new_str": new}]

    def create(self, name, line):
        return ["create", {"path": str(self.project / name), "file_text": line + "\n"}]

    def use_skill(self, name):
        return ["skill", {"skill": name}]

    def delegate(self, prompt):
        task = {"name": "n", "description": "d", "agent_type": "general-purpose", "mode": "sync"}
        return ["task", {**task, "prompt": prompt}]
