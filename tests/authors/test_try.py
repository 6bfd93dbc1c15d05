import json

import pytest

from observers import events
from tests.support import cli, trust, write_config, write_skill

NOTE = "def observe(event, skill):\n    skill.record('saw', name=type(event).__name__)"


def tried(*arguments, code=0):
    return json.loads(cli("try", *arguments, "--json", code=code).stdout)


def names(trial):
    return [call["event"]["event"] for call in trial["calls"]]


def test_it_shows_records_and_times_the_start_apart_from_each_call(project):
    code = """
        import time
        time.sleep(0.2)
        def on_after_tool_execution(event, skill):
            time.sleep(0.05)
            skill.record("took", ms=event.duration_ms)
    """
    write_skill(project, "probe", "AfterToolExecution, BeforeToolExecution", code)
    trust()
    trial = tried("probe")
    assert names(trial) == ["BeforeToolExecution", "AfterToolExecution"]
    first, second = trial["calls"]
    assert (trial["ok"], first["records"]) == (True, [])
    assert [(r["record"], r["data"]) for r in second["records"]] == [("took", {"ms": 1840})]
    assert trial["start_ms"] >= 200
    assert second["ms"] >= 50
    shown = cli("try", "probe").stdout.splitlines()
    assert shown[1].split()[:2] == ["worker", "start"]
    assert shown[-3:] == [
        "    took ms=1840.0",
        "2 events, 1 record, 0 failures. Nothing was journalled.",
        "It handles the events recorded from 7 agents.",
    ]


def test_each_of_the_forty_events_arrives_once(project, home):
    declared = [kind.__name__ for kind in events.ALL]
    write_skill(home, "probe", ", ".join(declared), NOTE)
    trial = tried("probe")
    seen = [record["data"]["name"] for call in trial["calls"] for record in call["records"]]
    assert sorted(seen) == sorted(declared)


def test_it_reaches_no_other_skill_and_keeps_no_journal_and_no_state(project, home):
    code = "def observe(event, skill):\n    (skill.state_dir / 'count').write_text('1')"
    write_skill(home, "probe", "AfterToolExecution", code)
    write_skill(home, "other", "AfterToolExecution", NOTE)
    before = sorted(home.rglob("*"))
    assert [call["records"] for call in tried("probe")["calls"]] == [[]]
    assert sorted(home.rglob("*")) == before


def test_a_skill_that_is_not_active_does_not_run(project):
    folder = write_skill(project, "probe", "SessionEnd", NOTE)

    def refusal():
        done = cli("try", "probe", code=1)
        assert done.stdout == ""
        return done.stderr

    assert f"is not trusted. To review it, run: observers trust {project}" in refusal()
    trust()
    (folder / "observer.py").write_text(NOTE + "\n# edited")
    assert "is changed" in refusal()
    trust()
    cli("disable", "probe")
    assert "observers enable project:probe" in refusal()


def test_a_failure_is_shown_once_and_the_other_events_still_run(project, home):
    code = f"{NOTE}\ndef on_session_start(event):\n    raise ValueError('\\x1b[2Jboom')"
    write_skill(home, "probe", "SessionStart, SessionEnd", code)
    done = cli("try", "probe", code=1)
    assert "failure ValueError: \\x1b[2Jboom" in done.stdout
    assert "line 4, in on_session_start" in done.stdout
    assert 'saw name="SessionEnd"' in done.stdout
    assert (done.stderr, "\x1b" in done.stdout) == ("", False)


def test_code_that_cannot_load_fails_once(project, home):
    write_skill(home, "probe", "SessionStart, SessionEnd", f"import nowhere\n{NOTE}")
    trial = tried("probe", code=1)
    [call] = trial["calls"]
    assert (trial["ok"], trial["start_ms"], call["ms"]) == (False, None, None)
    assert call["records"][0]["data"]["error_type"] == "ModuleNotFoundError"


def test_the_users_limits_and_grants_apply(project, home, monkeypatch):
    code = """
        import os, time
        def on_session_start(event, skill):
            print(os.environ["GREETING"])
        def on_session_end(event):
            time.sleep(600)
    """
    monkeypatch.setenv("GREETING", "hello")
    write_skill(home, "probe", "SessionStart, SessionEnd", code)
    write_config(home, "workers.timeout = 3")
    cli("allow", "probe", "--env", "GREETING")
    start, end = (call["records"][0]["data"] for call in tried("probe", code=1)["calls"])
    assert (start["text"], end["error_type"]) == ("hello", "Timeout")


def test_event_and_project_choose_what_is_tried(project, tmp_path, monkeypatch):
    write_skill(project, "probe", "SessionStart, SessionEnd", NOTE)
    trust()
    monkeypatch.chdir(tmp_path)
    chosen = "probe", "--project", project, "--event"
    assert names(tried(*chosen, "SESSION_END")) == ["SessionEnd"]
    assert "does not declare ToolError" in cli("try", *chosen, "ToolError", code=1).stderr


def test_a_skill_without_code_says_so(project, home):
    write_skill(home, "probe", "SessionEnd")
    assert "It has no observer.py" in cli("try", "probe").stdout
    assert "Did you mean probe?" in cli("try", "prove", code=1).stderr


def test_a_handler_that_would_never_be_called_is_pointed_out(project, home):
    write_skill(home, "probe", "SessionEnd", "def on_sesion_end(event): pass")
    assert "Did you mean on_session_end?" in cli("try", "probe").stderr


@pytest.mark.parametrize("name", ["audit", "diagnostics", "usage", "error-chains", "checkpoints"])
def test_the_system_skills_take_their_samples(project, name):
    assert tried(name)["ok"]
