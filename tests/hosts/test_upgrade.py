"""An upgrade in the middle of three agents' work, with no new `install`.

The first release wrote `fixtures/format-1/at-work`, for a user at `/home/user`. Its daemon was
killed while each agent had a session open and had called the tools "one" and "two":

    in the checkpoint   the session, its turn, and the call "two", which is open
    in the outbox       the end of "one" and the start of "two", which nobody has had yet
    in the spool        the end of "two"

The project's skill has grants, and a pickled event in its state folder. Only the places of Python
and of the package were edited, to `@PYTHON@` and `@PACKAGE@`. Never write these files again.
"""

import hashlib
import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

import observers
from tests.hosts.live import Live, end_daemons
from tests.support import FIXTURES, cli, json_lines, listed, wait_until

STORED = FIXTURES / "format-1/at-work"
#: Each host's settings file, and its hooks for the start of a tool call and the end of a turn.
AGENTS = {
    "claude-code": ("claude/settings.json", "PreToolUse", "Stop"),
    "codex": ("codex/hooks.json", "PreToolUse", "Stop"),
    "gemini-cli": ("gemini/settings.json", "BeforeTool", "AfterAgent"),
}
MODES = {
    "plain": [],
    "gate": ["--gate"],
    "no-shell": ["--no-shell"],
    "no-shell-gate": ["--no-shell", "--gate"],
}


def moved(value, home):
    """Return stored data as it would be had the release been at work in `home` just now."""
    match value:
        case str():
            package = str(Path(observers.__file__).parent)
            value = value.replace("/home/user", str(home)).replace("@PYTHON@", sys.executable)
            site = f"{os.environ['XDG_CONFIG_DIRS']}/observers"
            return value.replace("@PACKAGE@", package).replace("/etc/xdg/observers", site)
        case bytes():
            return msgspec.msgpack.encode(moved(msgspec.msgpack.decode(value), home))
        case list():
            return [moved(item, home) for item in value]
        case dict():
            return {key: moved(item, home) for key, item in value.items()}
        case datetime():
            # Before the spool's files, whose time is that at which they are restored.
            return datetime.now(UTC) - timedelta(seconds=5)
    return value


def restore(source, target, home):
    for file in (file for file in source.rglob("*") if file.is_file()):
        data = file.read_bytes()
        if file.name == "checkpoint" or file.parent.name == "outbox":
            data = moved(data, home)
        elif file.suffix != ".pickle":
            data = moved(data.decode(), home).encode()
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def upgraded(home, monkeypatch, mode):
    project, state = home / "project", home / ".local/state/observers"
    (project / ".git").mkdir(parents=True)
    (home / "notes").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.setenv("NOTES", str(home / "notes"))
    restore(STORED / "state", state, home)
    restore(STORED / "config", home / ".config/observers", home)
    restore(STORED / "skills", project / ".agents/skills", home)
    for folder in (STORED / "settings" / mode).iterdir():
        restore(folder, home / f".{folder.name}", home)
    os.mkfifo(state / "daemon/wake", 0o600)
    # The release names a skill's state folder after the skill's path.
    place = hashlib.sha256(bytes(project / ".agents/skills/memory")).hexdigest()[:16]
    next(state.glob("skills/memory-*")).rename(state / f"skills/memory-{place}")
    live = Live(home, project)
    yield live
    end_daemons(live.layout)


def test_the_releases_hooks_still_deliver_and_nothing_is_lost(upgraded, home, mode):
    for host, (_, before_tool, end_of_turn) in AGENTS.items():
        session = {"session_id": f"s-{host}"}
        call = {"tool_name": "Bash", "tool_use_id": "3", "tool_input": {"command": "forbidden"}}
        answer = upgraded.hook({"hook_event_name": before_tool, **session, **call}, host)
        assert "Not that." in answer if "gate" in mode else answer == ""
        upgraded.send(end_of_turn, host, **session)
    # `stop` would start a daemon itself, so the hooks must be seen to have done that.
    wait_until(lambda: len(upgraded.rows("AfterConversationTurn")) == len(AGENTS), timeout=90)
    upgraded.stop()

    rows, notes = json_lines("log"), (home / "notes/calls").read_text().splitlines()
    third = "denied" if "gate" in mode else "unknown"
    for host in AGENTS:
        seen = [row for row in rows if row.get("session_id") == f"s-{host}" and "record" not in row]
        starts = [row for row in seen if row["event"] == "BeforeToolExecution"]
        ends = [row for row in seen if row["event"] == "AfterToolExecution"]
        [turn] = (row for row in seen if row["event"] == "AfterConversationTurn")
        assert [row["arguments"]["command"] for row in starts] == ["two", "forbidden"]
        assert [row["arguments"]["command"] for row in ends] == ["one", "two", "forbidden"]
        assert [row["call_id"] for row in starts] == [row["call_id"] for row in ends[1:]]
        assert ([row["inferred"] for row in ends[:2]], ends[2]["status"]) == ([False] * 2, third)
        assert turn["prompt"] == "hello"
        assert {row["project"] for row in seen} == {str(home / "project")}
        assert [note for note in notes if note.startswith(host)] == [
            f"{host} {command} after hello" for command in ("one", "two", "forbidden")
        ]
    grants = listed("memory")["grants"]
    assert (grants["env"], grants["write"]) == (["NOTES"], [str(home / "notes")])

    report = upgraded.doctor()
    assert [(host["installed"], host["gate"]) for host in report["hosts"][:3]] == [
        (True, "gate" in mode)
    ] * 3
    assert (report["spool"]["set_aside"], report["spool"]["dropped"]) == (0, 0)
    fixes = [f["fix"] or "" for f in report["findings"] if f["level"] == "problem"]
    assert [fix for fix in fixes if "observers install" in fix] == []


def test_installing_again_changes_no_command_so_approvals_hold(upgraded, home, mode):
    for host, (file, *_) in AGENTS.items():
        before = (home / f".{file}").read_text()
        cli("install", host, *MODES[mode])
        after = (home / f".{file}").read_text()
        if host == "claude-code":
            before, after = json.loads(before), json.loads(after)
            del before["hooks"]["PostToolBatch"]  # The transcript tells what this hook did.
        assert after == before


@pytest.mark.parametrize("mode", ["gate"])
def test_uninstall_takes_out_what_the_release_put_in(upgraded, home):
    for host in AGENTS:
        cli("uninstall", host)
    left = [json.loads(file.read_text()) for file in home.glob(".[cg]*/*.json")]
    assert left == [{"permissions": {"deny": ["Bash(rm:*)"]}}]
