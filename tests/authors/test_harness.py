import subprocess
import sys

import pytest

from observers import ObserversError, events
from observers.testing import Harness, ObserverFailed
from tests.support import FIXTURES, is_running, python, write, write_config, write_skill

TOOLS = FIXTURES / "hosts/claude-code/tools.jsonl"
SLOW = """
    def on_after_tool_execution(event, skill):
        if (event.duration_ms or 0) > 50:
            skill.record("slow", tool=event.tool_name, ms=event.duration_ms)
"""


@pytest.fixture
def skill(project):
    """Writes a skill into the project, which stays untrusted."""
    return lambda code, hooks="AfterToolExecution": write_skill(project, "probe", hooks, code)


def test_samples_and_events_give_records(skill):
    with Harness(skill(SLOW)) as harness:
        harness.emit("AfterToolExecution", duration_ms=2500)
        harness.emit(events.AfterToolExecution, duration_ms=5)
        harness.emit(events.AfterToolExecution(tool_name="Read"), duration_ms=60)
    assert harness.records("slow") == [{"tool": "Bash", "ms": 2500}, {"tool": "Read", "ms": 60}]
    assert harness.records("other") == []


def test_a_recording_gives_the_declared_events_alone(skill):
    with Harness(skill(SLOW)) as harness:
        harness.replay(TOOLS, host="claude-code")
        assert harness.records() == [{"tool": "Bash", "ms": 59}]
        assert [type(event) for event in harness.seen] == [events.AfterToolExecution] * 7


def test_a_bad_line_in_a_recording_is_an_error(skill):
    with Harness(skill(SLOW)) as harness, pytest.raises(ObserversError, match=r"line 1: .*--host"):
        harness.replay(TOOLS)


def test_it_runs_in_a_worker_and_leaves_nothing_behind(skill):
    code = """
        import os
        def observe(event, skill):
            skill.record("pid", pid=os.getpid(), seed=(skill.state_dir / "seed").read_text())
            (skill.state_dir / "note").write_text(event.project)
    """
    with Harness(skill(code)) as harness:
        (harness.state_dir / "seed").write_text("sown")
        harness.emit("AfterToolExecution")
        [record] = harness.records()
        assert (harness.state_dir / "note").read_text() == str(harness.project)
        assert (record["seed"], is_running(record["pid"])) == ("sown", True)
    assert not is_running(record["pid"])
    assert not harness.project.parent.exists()
    with pytest.raises(ObserversError, match="closed"):
        harness.emit("AfterToolExecution")


def test_the_users_and_the_sites_folders_are_neither_read_nor_written(skill, home, tmp_path):
    write_config(home, "this would be a warning")
    write_skill(home, "mine", "AfterToolExecution", "def observe(event): 1 / 0")
    site = tmp_path / "site/observers"
    write_skill(site, "theirs", "AfterToolExecution", "def observe(event): 1 / 0", under="skills")
    folder = skill(SLOW)
    before = sorted(tmp_path.rglob("*"))
    with Harness(folder, network=True, timeout=60) as harness:
        harness.emit("AfterToolExecution")
    assert len(harness.records()) == 1
    assert sorted(tmp_path.rglob("*")) == before


def test_a_failure_is_raised_once_with_the_skills_traceback(skill):
    with Harness(skill("def observe(event):\n    event.arguments['nope']")) as harness:
        with pytest.raises(ObserverFailed) as raised:
            harness.emit("AfterToolExecution")
        assert str(raised.value).startswith("probe failed on AfterToolExecution:\nTraceback")
        assert 'observer.py", line 2, in observe' in str(raised.value)
        assert raised.value.records[0].data["error_type"] == "KeyError"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import nowhere\ndef observe(event): pass", "No module named 'nowhere'"),
        ("import os\ndef observe(event): os._exit(7)", "WorkerDied: its worker exited with code 7"),
        ("def observe(event, skill):\n for _ in range(1002): skill.record('x')", "'records': 2"),
    ],
)
def test_every_kind_of_trouble_is_raised(skill, code, said):
    with Harness(skill(code)) as harness, pytest.raises(ObserverFailed, match=said):
        harness.emit("AfterToolExecution")


def test_a_call_that_never_ends_times_out(skill):
    folder = skill("import time\ndef observe(event): time.sleep(600)")
    with Harness(folder, timeout=0.5) as harness, pytest.raises(ObserverFailed, match="timed out"):
        harness.emit("AfterToolExecution")


def test_failures_at_load_and_unload_are_raised(skill):
    with pytest.raises(ObserverFailed, match="failed on AfterSkillLoad"):
        Harness(skill("def observe(event): 1 / 0", "AfterSkillLoad"))
    harness = Harness(skill("def observe(event): 1 / 0", "BeforeSkillUnload"))
    with pytest.raises(ObserverFailed, match="failed on BeforeSkillUnload"):
        harness.close()


@pytest.mark.kernel
def test_the_skill_is_confined_until_it_is_granted_more(skill, tmp_path, monkeypatch):
    monkeypatch.setenv("GREETING", "hello")
    out = tmp_path / "out"
    out.mkdir()
    folder = skill(f"""
        import os, pathlib
        def observe(event):
            pathlib.Path({str(out / "file")!r}).write_text(os.environ.get("GREETING", ""))
    """)
    with Harness(folder) as harness, pytest.raises(ObserverFailed, match="observers allow"):
        harness.emit("AfterToolExecution")
    assert not (out / "file").exists()
    with Harness(folder, write=[out], env=["GREETING"]) as harness:
        harness.emit("AfterToolExecution")
    assert (out / "file").read_text() == "hello"


def test_a_plugin_runs_with_its_skills(project):
    plugin = write_skill(
        project, "kit", "SessionEnd", under=".agents/plugins", manifest="PLUGIN.md"
    )
    write_skill(plugin, "inner", "AfterToolExecution", SLOW, under="skills")
    with Harness(plugin) as harness:
        harness.emit("AfterToolExecution")
    assert harness.records("slow") == [{"tool": "Bash", "ms": 1840}]


def test_a_test_that_could_only_pass_in_silence_is_an_error(skill, project):
    with Harness(skill(SLOW)) as harness, pytest.raises(ObserversError, match="would not see"):
        harness.emit("SessionStart")
    with pytest.raises(ObserversError, match=r"observer\.py:1: .*Did you mean on_session_end"):
        Harness(skill("def on_sesion_end(event): pass", "SessionEnd"))
    with pytest.raises(ObserversError, match="is not a folder"):
        Harness(project / "nowhere")
    with pytest.raises(ObserversError, match=r"has no SKILL\.md"):
        Harness(project / ".agents")
    with pytest.raises(ObserversError, match="timeout"):
        Harness(skill(SLOW), timeout=-1)
    with pytest.raises(TypeError, match="take a list"):
        Harness(skill(SLOW), write="out")


def test_the_fixture_fails_a_test_that_asserts_nothing(skill, project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # The others are slow to import.
    skill("def observe(event):\n    raise ValueError('swallowed?')", "SessionEnd, AfterSkillUnload")
    write(
        project / "test_probe.py",
        """
        def test_emits(skill_harness):
            skill_harness(".agents/skills/probe").emit("SessionEnd")
        """,
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "observers.testing.plugin"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "1 failed, 1 error" in done.stdout
    assert "ValueError: swallowed?" in done.stdout


def test_the_pytest_plugin_loads_no_worker_and_no_yaml():
    script = """
        import sys, observers, pytest
        before = set(sys.modules)
        import observers.testing.plugin
        print(sorted(set(sys.modules) - before))
    """
    assert python(script).stdout == "['observers.testing', 'observers.testing.plugin']\n"
