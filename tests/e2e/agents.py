"""The real coding agents, each run offline against a scripted model.

    agent = Agent("claude-code", home, project)
    run = agent.run("go @@a", {"@@a": [[agent.shell("echo hi")]]})

Every run has a loopback-only network namespace, an environment of its own and a dummy key.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tests.support import ROOT, write

PACKAGES = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.3",
    "@google/gemini-cli": "0.72.0",
}
MODULES = ROOT / ".e2e/node_modules"
# Nothing else lives in the namespace, so one port serves every run.
PORT = 8555
URL = f"http://127.0.0.1:{PORT}"
ISOLATE = ("unshare", "--map-root-user", "--net")

CODEX_CONFIG = f"""\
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
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
ENVIRONMENTS = {
    "claude-code": {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
    },
    "codex": {"MOCK_KEY": "dummy"},
    "gemini-cli": {
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": URL,
        "GEMINI_CLI_NO_RELAUNCH": "true",
    },
}


class Run(NamedTuple):
    code: int
    output: str
    seconds: float
    #: The body of each request that reached the model.
    requests: list
    #: The usage of each answer, with its `number` and when it `started` and `ended`.
    served: list


@functools.cache
def prepare():
    """Install the pinned agents if they are not there. A missing prerequisite is an error."""
    for program in ("node", "npm", "git", "unshare"):
        assert shutil.which(program), f"the end-to-end tests need `{program}` on the PATH"
    probe = subprocess.run([*ISOLATE, "true"], capture_output=True, text=True)
    assert probe.returncode == 0, f"the end-to-end tests need network namespaces: {probe.stderr}"
    _install(MODULES, PACKAGES)


def older(package, version):
    """Install another version of an agent, and return the folder that has its command."""
    modules = MODULES.parent / f"{Path(package).name}-{version}/node_modules"
    _install(modules, {package: version})
    return modules / ".bin"


def _install(modules, packages):
    modules.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(modules.parent / "install.lock"):
        if any(_version(modules / name) != version for name, version in packages.items()):
            options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            pins = [f"{name}@{version}" for name, version in packages.items()]
            subprocess.run(
                ["npm", "install", *options, "--prefix", modules.parent, *pins], check=True
            )


def _version(package):
    manifest = package / "package.json"
    return manifest.exists() and json.loads(manifest.read_text())["version"]


class Agent:
    """One coding agent, set up in a throw-away `home` to work in `project`."""

    def __init__(self, host, home, project):
        prepare()
        self.host, self.home, self.project = host, Path(home), Path(project)
        (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        #: Another version's program, and a folder that the agent sees as /etc.
        self.program = self.etc = None
        self.env = {
            "PATH": os.pathsep.join([str(Path(shutil.which("node")).parent), "/usr/bin", "/bin"]),
            "HOME": str(home),
            "TMPDIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "TERM": "dumb",
            **ENVIRONMENTS[host],
        }
        subprocess.run(["git", "init", "-q", project], env=self.env, check=True)
        if host == "codex":
            write(self.home / ".codex/config.toml", CODEX_CONFIG)
        elif host == "gemini-cli":
            write(self.home / ".gemini/settings.json", json.dumps(GEMINI_SETTINGS, indent=2))
            trusted = json.dumps({str(project): "TRUST_FOLDER"})
            write(self.home / ".gemini/trustedFolders.json", trusted)

    def shell(self, command):
        """Return the model's call of this agent's shell tool."""
        return {
            "claude-code": ["Bash", {"command": command}],
            "codex": ["exec_command", {"cmd": command, "login": False}],
            "gemini-cli": ["run_shell_command", {"command": command}],
        }[self.host]

    def create(self, name, line):
        """Return the model's call that creates a file of one line."""
        written = {"file_path": str(self.project / name), "content": line + "\n"}
        patch = f"*** Begin Patch\n*** Add File: {name}\n+{line}\n*** End Patch\n"
        return {
            "claude-code": ["Write", written],
            "codex": ["apply_patch", patch],
            "gemini-cli": ["write_file", written],
        }[self.host]

    def claude(self):
        found = MODULES.glob("@anthropic-ai/claude-code-linux-*/claude")
        return self.program or min(found, key=lambda path: path.parts)

    def command(self, prompt, resume):
        if self.host == "claude-code":
            tools = [
                "--permission-mode",
                "default",
                "--allowedTools",
                "Bash,Read,Write,Skill,Agent,WebSearch",
            ]
            return [self.claude(), "-p", prompt, *tools, *(["-c"] if resume else [])]
        if self.host == "codex":
            again = ["resume", "--last"] if resume else []
            return [MODULES / ".bin/codex", "exec", "-s", "danger-full-access", *again, prompt]
        options = [
            "-m",
            "gemini-2.5-pro",
            "--approval-mode",
            "yolo",
            *(["-r", "latest"] if resume else []),
        ]
        return [MODULES / ".bin/gemini", *options, "-p", prompt]

    def run(self, prompt, script=None, *, resume=False, options=()):
        """Run one prompt to its end. `script` is what the model answers: see `model`."""
        return self.start([*self.command(prompt, resume), *options], script)()

    def start(self, command, script):
        """Start a command beside the model, and return a function that waits for its `Run`."""
        job = {
            "command": [str(word) for word in command],
            "cwd": str(self.project),
            "env": self.env,
            "script": script or {},
            "port": PORT,
        }
        inside = [*ISOLATE, sys.executable, "-B", Path(__file__).with_name("inside.py")]
        if self.etc:
            mount = 'mount --bind "$0" /etc && exec "$@"'
            inside[len(ISOLATE) : len(ISOLATE)] = ["--mount", "sh", "-c", mount, self.etc]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(inside, env=self.env, text=True, **pipes)
        process.stdin.write(json.dumps(job) + "\n")
        process.stdin.flush()

        def wait():
            output, errors = process.communicate()
            assert process.returncode == 0, errors
            return Run(**json.loads(output))

        return wait

    def approve_hooks(self):
        """Do what Codex's user does at its prompt. The other agents ask for nothing."""
        if self.host != "codex":
            return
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
            [*ISOLATE, MODULES / ".bin/codex", "app-server"],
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
        write(self.home / ".codex/config.toml", CODEX_CONFIG + approvals)
