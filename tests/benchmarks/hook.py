"""What the installed hook costs the agent, beside the cheapest hook there can be."""

import json
import shlex
import shutil
import sys
from pathlib import Path

from tests.benchmarks.harness import compare, interleaved, process_time
from tests.hosts.live import Live, end_daemons, recording

CCHOOKS = "import cchooks; cchooks.create_context().output.exit_success()"


def main():
    live = Live(Path.home(), Path.cwd())
    live.install()
    payload = next(p for p in recording("claude-code", "tools") if "tool_response" in p)
    stdin = json.dumps({**payload, "cwd": str(live.project)}).encode()
    commands = {"ours": live.command(event="PostToolUse"), "floor": "cat >/dev/null"}
    others = {"cchooks": shlex.join([sys.executable, "-c", CCHOOKS])}
    if shutil.which("jq"):
        others["jq"] = "jq -c . >/dev/null"
    try:
        live.send("SessionStart", source="startup")
        live.daemon()
        # The daemon works on each payload meanwhile, as it would beside an agent.
        contenders = {
            name: process_time(["/bin/sh", "-c", command], input=stdin)
            for name, command in (commands | others).items()
        }
        times = interleaved(contenders, 200)
        live.stop()
    finally:
        end_daemons(live.layout)
    assert len(live.rows("AfterToolExecution")) > 0
    compare("the installed hook", times["ours"], "sh -c 'cat >/dev/null'", times["floor"], 2)
    for name in others:
        compare(f"a {name} hook", times[name], "the same", times["floor"])
