"""More projects than the daemon keeps open at once."""

from tests.support import is_running, wait_until, write_config, write_skill

NOTE = """
import os
def on_before_tool_execution(event, skill):
    skill.record("saw", id=event.call_id, pid=os.getpid())
    if event.call_id == "waits":
        skill.later(3600, print)
def on_before_skill_unload(event, skill):
    if event.name == "note":
        skill.record("unloaded", pid=os.getpid())
"""


def install(live, max_projects):
    write_config(live.home, f"[daemon]\nmax_projects = {max_projects}")
    write_skill(live.home, "note", "BeforeToolExecution, BeforeSkillUnload", NOTE)
    live.install()


def work_in(live, project, call):
    """Make a call in a project, and return the id of the worker that saw it."""
    root = live.home / "code" / project
    (root / ".git").mkdir(parents=True, exist_ok=True)
    live.call(call, session_id=project, cwd=str(root))
    [saw] = wait_until(lambda: [r["data"] for r in live.rows("saw") if r["data"]["id"] == call])
    wait_until(lambda: any(row["call_id"] == call for row in live.rows("AfterToolExecution")))
    wait_until(lambda: not any(live.layout.outbox.iterdir()))
    return saw["pid"]


def test_the_least_recently_used_project_is_closed_and_opens_again(live):
    install(live, 2)
    a, b = work_in(live, "a", "1"), work_in(live, "b", "2")
    assert work_in(live, "a", "3") == a
    c = work_in(live, "c", "4")
    wait_until(lambda: not is_running(b))
    assert (is_running(a), is_running(c)) == (True, True)
    assert wait_until(lambda: live.rows("unloaded"))[0]["data"] == {"pid": b}
    assert work_in(live, "b", "5") != b
    live.stop()
    assert [row["data"]["id"] for row in live.rows("saw")] == list("12345")
    assert live.rows("failure", "dropped") == []


def test_a_project_with_a_call_waiting_stays_open_past_the_limit(live):
    install(live, 1)
    waiting = work_in(live, "a", "waits")
    work_in(live, "b", "2")
    assert is_running(waiting)
    assert live.rows("unloaded", "failure", "dropped") == []


def test_projects_that_wait_for_a_place_hold_up_no_open_one_and_lose_nothing(live):
    install(live, 1)
    work_in(live, "a", "waits")
    for name in "bcdefghijk":
        root = live.home / "code" / name / ".git"
        root.mkdir(parents=True)
        about = {"tool_use_id": "waits", "session_id": name, "cwd": str(root.parent)}
        live.send("PreToolUse", tool_name="Bash", **about)
    live.call("2", session_id="a", cwd=str(live.home / "code/a"))
    wait_until(lambda: len(live.rows("saw", session="a")) == 2)
    assert live.rows("saw", session="j") == []
    live.stop()
    assert sorted(row["session_id"] for row in live.rows("saw")) == list("aabcdefghijk")
    assert not any(live.layout.outbox.iterdir())
