"""pi."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.support import write

MODEL, OTHER_MODEL = "claude-sonnet-4-5", "claude-haiku-4-5"
PROVIDER = {"baseUrl": URL, "api": "anthropic-messages", "apiKey": "dummy"}
VARIABLES = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}


class Pi(Driver):
    host = "pi"
    pin = ("@earendil-works/pi-coding-agent", "1.10.0")
    binary = ".bin/pi"
    variables = VARIABLES
    skills = ".pi/skills"
    ready = MODEL
    leave = "/quit"

    def set_up(self):
        providers = {"mock": {**PROVIDER, "models": [{"id": MODEL}, {"id": OTHER_MODEL}]}}
        write(self.home / ".pi/agent/models.json", json.dumps({"providers": providers}))

    def command(self, prompt, resume):
        return [*self.interactive(), *(["--continue"] if resume else []), "-p", prompt]

    def interactive(self):
        return [self.executable(), "--provider", "mock", "--model", MODEL, "--approve"]

    def use_skill(self, name):
        return ["read", {"path": f"{self.skills}/{name}/SKILL.md"}]

    def shell(self, command):
        return ["bash", {"command": command}]

    def read(self, name):
        return ["read", {"path": name}]

    def edit(self, name, old, new):
        return ["edit", {"path": name, "edits": [{"oldText": old, "newText": new}]}]

    def create(self, name, line):
        return ["write", {"path": str(self.project / name), "content": line + "\n"}]
