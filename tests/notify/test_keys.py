"""Replacing and dismissing, as an author's tests and `try` show them."""

import json

from observers.notify.keys import KeyFiles, Shown, name_of
from tests.support import FIXTURES, cli, write_skill

ASKER = """
def on_tool_error(event, skill):
    skill.notify(event.error, key=event.call_id)
def on_after_tool_execution(event, skill):
    skill.dismiss(event.call_id)
"""
HOOKS = "ToolError, AfterToolExecution"


def test_a_key_replaces_and_dismisses_only_its_own_notification(home, skill_harness):
    skill = skill_harness(write_skill(home, "asker", HOOKS, ASKER))
    for text, key in [("plain", None), ("first", "a"), ("other", "b"), ("second", "a")]:
        skill.emit("ToolError", error=text, call_id=key)
    assert skill.open_notifications == ["plain", "other", "second"]
    for key in ("a", "a", "unknown", None):
        skill.emit("AfterToolExecution", call_id=key)
    assert skill.open_notifications == ["plain", "other"]
    assert skill.notifications == ["plain", "first", "other", "second"]
    assert skill.records("notification_dismissed") == [{"key": "a"}]


def test_a_skill_at_its_limit_can_still_dismiss(home, skill_harness):
    skill = skill_harness(write_skill(home, "asker", HOOKS, ASKER))
    for key in "0123456789":
        skill.emit("ToolError", error=key, call_id=key)
    for key in "0123456789":
        skill.emit("AfterToolExecution", call_id=key)
    assert (len(skill.notifications), skill.open_notifications) == (10, [])


def test_a_key_is_redacted_and_cut_in_the_journal(home, skill_harness):
    code = """
    def observe(event, skill):
        skill.notify("text", key="ghp_" + "a1B2" * 9 + " long" * 1000)
    """
    skill = skill_harness(write_skill(home, "asker", "ToolError", code))
    skill.emit("ToolError")
    [record] = skill.records("notification")
    assert ("a1B2" in record["key"], len(record["key"])) == (False, 1000)


def test_try_shows_keys_and_dismissals(home, project):
    code = "def observe(event, skill):\n    skill.notify('hi', key='k')\n    skill.dismiss('k')\n"
    write_skill(home, "asker", "ToolError", code)
    shown = cli("try", "asker").stdout
    assert 'notification text="hi" key="k"' in shown
    assert 'notification_dismissed key="k"' in shown
    assert json.loads(cli("try", "asker", "--json").stdout)["notifications"] == ["hi"]


def test_a_key_stored_in_the_first_format_is_found():
    name = name_of("/home/user/.agents/skills/asker", "s request")
    key = KeyFiles(FIXTURES / "notify-keys-1", name)
    assert key.shown() == {key.wanted().desktop: Shown("5f0c1e9a07b34d2f8e6a4c1d9b7e3f20 :1.7", 12)}
