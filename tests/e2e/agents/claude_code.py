"""Claude Code."""

import json

from tests.e2e.agents.base import URL, Driver
from tests.e2e.agents.npm import PLATFORM
from tests.support import write

VARIABLES = {
    "ANTHROPIC_BASE_URL": URL,
    "ANTHROPIC_API_KEY": "dummy",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
}


class ClaudeCode(Driver):
    host = "claude-code"
    pin = ("@anthropic-ai/claude-code", "2.1.358")
    binary = f"@anthropic-ai/claude-code-{PLATFORM}/claude"
    ready = "? for shortcuts"
    skills = ".claude/skills"
    variables = VARIABLES

    def interactive(self):
        answered = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.env["ANTHROPIC_API_KEY"]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        write(self.home / ".claude.json", json.dumps(answered))
        return [self.executable(), "--permission-mode", "default"]

    def command(self, prompt, resume):
        tools = ["--allowedTools", "Bash,Read,Edit,Write,Skill,Agent,WebSearch"]
        options = ["--permission-mode", "default", *tools, *(["-c"] if resume else [])]
        return [self.executable(), "-p", prompt, *options]

    def unasked(self):
        return [*self.interactive(), "--allowedTools", "Bash,Agent,mcp__desk"]

    def shell(self, command):
        return ["Bash", {"command": command}]

    def read(self, name):
        return ["Read", {"file_path": str(self.project / name)}]

    def edit(self, name, old, new):
        change = {"old_string": old, "new_string": new}
        return ["Edit", {"file_path": str(self.project / name), **change}]

    def create(self, name, line):
        return ["Write", {"file_path": str(self.project / name), "content": line + "\n"}]

    def use_skill(self, name):
        return ["Skill", {"skill": name}]

    def delegate(self, prompt):
        return ["Agent", {"description": "d", "prompt": prompt, "subagent_type": "general-purpose"}]
