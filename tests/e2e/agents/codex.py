"""Codex."""

import json
import subprocess

from tests.e2e.agents.base import ISOLATE, URL, Driver
from tests.support import write

CONFIG = f"""\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
[features]
plugins = false
remote_plugin = false
apps = false
daemon_auto_start = false
daemon_updates = false
[model_providers.mock]
name = "mock"
base_url = "{URL}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
VARIABLES = {"MOCK_KEY": "dummy"}


class Codex(Driver):
    host = "codex"
    pin = ("@openai/codex", "0.177.3")
    binary = ".bin/codex"
    variables = VARIABLES

    def set_up(self):
        write(self.home / ".codex/config.toml", CONFIG)

    def command(self, prompt, resume):
        again = ["resume", "--last"] if resume else []
        return [self.executable(), "exec", "-s", "danger-full-access", *again, prompt]

    def unasked(self):
        return [self.interactive()[0], "-a", "never", "-s", "danger-full-access"]

    def shell(self, command):
        return ["exec_command", {"cmd": command, "login": False}]

    def edit(self, name, old, new):
        patch = f"*** Begin Patch\n*** Update File: {name}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return ["apply_patch", patch]

    def create(self, name, line):
        return ["apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+{line}\n*** End Patch\n"]

    ready = "? for shortcuts"

    def interactive(self):
        with open(self.home / ".codex/config.toml", "a") as config:
            config.write(f'[projects.{json.dumps(str(self.project))}]\ntrust_level = "trusted"\n')
        return [self.executable(), "-a", "on-request", "-s", "read-only"]

    def delegate(self, prompt):
        return ["multi_agent_v1.spawn_agent", {"message": prompt}]

    def approve_hooks(self):
        messages = [
            {
                "id": 1,
                "method": "initialize",
                "params": {"clientInfo": {"name": "t", "version": "1"}},
            },
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.project)]}},
        ]
        with subprocess.Popen(
            [*ISOLATE, self.executable(), "app-server"],
            env=self.env,
            cwd=self.project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server:
            server.stdin.writelines(json.dumps(message) + "\n" for message in messages)
            server.stdin.flush()
            answer = next(a for a in map(json.loads, server.stdout) if a.get("id") == 2)
        [listing] = answer["result"]["data"]
        assert not listing["warnings"], listing["warnings"]
        approvals = "".join(
            f'[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n'
            for hook in listing["hooks"]
        )
        write(self.home / ".codex/config.toml", CONFIG + approvals)
