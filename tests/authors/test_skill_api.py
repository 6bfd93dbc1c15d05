"""What a confined skill can do with no grant: notify, settings, the store and timers."""

import textwrap

import pytest

from observers import ObserversError
from observers.testing import ObserverFailed


def block(*lines):
    return "".join(f"# {line}\n" for line in ("/// script", *lines, "///"))


@pytest.fixture
def start(tmp_path, skill_harness):
    def start(code, head="", **options):
        folder = tmp_path / "watcher"
        folder.mkdir(exist_ok=True)
        hooks = "runtime_hooks: [AfterToolExecution, SessionEnd]"
        (folder / "SKILL.md").write_text(f"---\nname: watcher\ndescription: d\n{hooks}\n---\n")
        (folder / "observer.py").write_text(head + textwrap.dedent(code))
        return skill_harness(folder, **options)

    return start


def test_a_skill_counts_against_its_setting_and_tells_the_user(start, tmp_path):
    code = """
    def on_after_tool_execution(event, skill):
        with skill.store.transaction():
            calls = skill.store.get("calls", 0) + 1
            skill.store.set("calls", calls, keep=60)
        if calls == skill.settings["limit"]:
            skill.notify(f"{calls} {skill.settings['word']} in {skill.path}")
    """
    head = block("[tool.observers]", 'settings = { limit = 9, word = "calls" }')
    skill = start(code, head, settings={"limit": 2})
    for _ in range(3):
        skill.emit("AfterToolExecution")
    assert skill.notifications == [f"2 calls in {tmp_path / 'watcher'}"]
    assert skill.store == {"calls": 3}
    skill.advance(61)
    assert skill.store == {}
    skill.emit("AfterToolExecution")
    assert skill.store == {"calls": 1}
    with pytest.raises(ObserversError, match=r"limit cannot be 'x'\. Give a whole number"):
        start(code, head, settings={"limit": "x"})


def test_later_calls_follow_the_clock_that_the_test_moves(start):
    skill = start("""
    waiting = []
    def on_after_tool_execution(event, skill):
        async def first():
            skill.notify("first")
            skill.later(10, lambda: skill.notify("second"))
        waiting.append(skill.later(50, lambda: skill.notify("cancelled")))
        skill.later(30, first)
        skill.later(3600, lambda: skill.notify("after the test"))
    def on_session_end(event):
        waiting.pop().cancel()
    """)
    began = skill.emit("AfterToolExecution").timestamp
    skill.advance(29.9)
    assert skill.notifications == []
    skill.advance(10.1)
    assert skill.notifications == ["first", "second"]
    assert (skill.emit("SessionEnd").timestamp - began).total_seconds() == 40
    skill.advance(100)
    skill.close()
    assert skill.notifications == ["first", "second"]


@pytest.mark.parametrize("send", ["skill.notify(text)", "skill.record('notification', text=text)"])
def test_notifications_are_redacted_cut_and_limited_however_they_are_sent(start, send):
    skill = start(f"""
    def on_after_tool_execution(event, skill):
        text = "x " * 490 + "ghp_" + "a1B2" * 9 + " y" * 500
        for _ in range(13):
            {send}
    """)
    for seconds, held_back, total in ((0, 3, 10), (59, 13, 10), (1, 3, 20)):
        skill.advance(seconds)
        with pytest.raises(ObserverFailed) as raised:
            skill.emit("AfterToolExecution")
        assert [record.data["notifications"] for record in raised.value.records] == [held_back]
        assert len(skill.notifications) == total
    assert {len(text) for text in skill.notifications} == {1000}
    assert "a1B2" not in skill.notifications[0]
