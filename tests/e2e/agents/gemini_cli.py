"""Gemini CLI."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.support import write

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    # The model is told of the skills of one folder in no fixed order, so only one built-in stays.
    "skills": {"disabled": ["antigravity-support"]},
}
VARIABLES = {
    "GEMINI_API_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": URL,
    "GEMINI_CLI_NO_RELAUNCH": "true",
}


class GeminiCli(Driver):
    host = "gemini-cli"
    pin = ("@google/gemini-cli", "0.72.0")
    binary = ".bin/gemini"
    variables = VARIABLES
    tells_of_errors = False
    sub_agent_ending = ([["complete_task", {"result": {"response": "ok"}}]],)

    def set_up(self):
        write(self.home / ".gemini/settings.json", json.dumps(SETTINGS, indent=2))
        trusted = json.dumps({str(self.project): "TRUST_FOLDER"})
        write(self.home / ".gemini/trustedFolders.json", trusted)

    def command(self, prompt, resume):
        options = ["-m", "gemini-2.5-pro", "--approval-mode", "yolo"]
        return [self.executable(), *options, *(["-r", "latest"] if resume else []), "-p", prompt]

    def unasked(self):
        return [*self.interactive(), "--approval-mode", "yolo"]

    def shell(self, command):
        return ["run_shell_command", {"command": command}]

    def read(self, name):
        return ["read_file", {"file_path": name}]

    def edit(self, name, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it"}
        return ["replace", {"file_path": str(self.project / name), **change}]

    def create(self, name, line):
        return ["write_file", {"file_path": str(self.project / name), "content": line + "\n"}]

    def use_skill(self, name):
        return ["activate_skill", {"name": name}]

    ready, leave = "Type your message", "/quit"

    def interactive(self):
        return [self.executable(), "-m", "gemini-2.5-pro"]

    def delegate(self, prompt):
        return ["invoke_agent", {"agent_name": "generalist", "prompt": prompt}]
