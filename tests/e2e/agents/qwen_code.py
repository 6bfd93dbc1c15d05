"""Qwen Code."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.e2e.agents.npm import FOLDER
from tests.support import write

SETTINGS = {
    "security": {"auth": {"selectedType": "openai"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
    "modelProviders": {
        "openai": [
            {"id": model, "envKey": "OPENAI_API_KEY", "baseUrl": f"{URL}/v1"}
            for model in ("qwen3-coder-plus", "qwen3-coder-flash")
        ]
    },
    # Its own copy is executable only at times, which changes what the model is told.
    "tools": {"useRipgrep": False},
    "ui": {"enableFollowupSuggestions": False},
    "memory": {"enableManagedAutoMemory": False},
}
VARIABLES = {
    "OPENAI_BASE_URL": f"{URL}/v1",
    "OPENAI_API_KEY": "dummy",
    # Otherwise it compiles itself again in each throw-away home folder.
    "NODE_COMPILE_CACHE": str(FOLDER / "compiled"),
    "OPENAI_MODEL": "qwen3-coder-plus",
}


class QwenCode(Driver):
    host = "qwen-code"
    pin = ("@qwen-code/qwen-code", "0.24.4")
    binary = ".bin/qwen"
    ready, leave = "Type your message", "/quit"
    variables = VARIABLES

    def set_up(self):
        write(self.home / ".qwen/settings.json", json.dumps(SETTINGS, indent=2))

    def interactive(self):
        return [self.executable(), "--approval-mode", "default"]

    def command(self, prompt, resume):
        again = ["--continue"] if resume else []
        return [self.executable(), "--approval-mode", "yolo", *again, "-p", prompt]

    def unasked(self):
        return [self.executable(), "--approval-mode", "yolo"]

    def shell(self, command):
        return ["run_shell_command", {"command": command}]

    def read(self, name):
        return ["read_file", {"file_path": str(self.project / name)}]

    def edit(self, name, old, new):
        change = {"old_string": old, "new_string": new}
        return ["edit", {"file_path": str(self.project / name), **change}]

    def create(self, name, line):
        return ["write_file", {"file_path": str(self.project / name), "content": line + "\n"}]

    def use_skill(self, name):
        return ["skill", {"skill": name}]

    def delegate(self, prompt):
        return ["agent", {"description": "d", "prompt": prompt, "subagent_type": "general-purpose"}]
