"""What a running daemon learns of plugins, moved folders and monorepos."""

import os

from tests.core.helpers import MARKER, markers
from tests.core.published import install, remove, switch
from tests.support import cli, trust, wait_until, write_skill

PROMPTED = "BeforeConversationTurn"
TELLS = "def observe(event, skill): skill.record('saw', what={!r}, session=event.session_id)"


def prompt(live, text, **fields):
    live.send("UserPromptSubmit", prompt=text, **fields)
    wait_until(lambda: [row for row in live.rows(PROMPTED) if row["prompt"] == text])


def test_each_change_to_a_plugin_holds_by_the_next_prompt(live):
    live.install()
    prompt(live, "none")
    daemon = live.daemon()
    for version in ("1.0.0", "2.0.0"):
        install("codex", version, hooks=PROMPTED, code=TELLS.format(version))
        prompt(live, version)
    switch("codex", False)
    prompt(live, "off")
    switch("codex", True)
    prompt(live, "on")
    remove("codex")
    prompt(live, "gone")
    assert live.daemon() == daemon
    live.stop()
    assert sorted(row["data"]["what"] for row in live.rows("saw")) == ["1.0.0", "2.0.0", "2.0.0"]


def test_the_daemon_takes_a_moved_folder_from_install_and_not_from_a_hook(live, tmp_path):
    write_skill(tmp_path / "mine", "mine", PROMPTED, TELLS.format("mine"), under="skills")
    write_skill(tmp_path / "planted", "planted", PROMPTED, MARKER, under="skills")
    cli("install", "codex", env={**os.environ, "CODEX_HOME": str(tmp_path / "mine")})
    live.install()
    prompt(live, "go", env={"CLAUDE_CONFIG_DIR": str(tmp_path / "planted")})
    live.stop()
    assert ([row["skill"] for row in live.rows("saw")], markers(tmp_path)) == (["mine"], [])


def test_a_packages_skill_sees_only_the_sessions_that_work_there(live, project):
    write_skill(project / "web", "web", PROMPTED, TELLS.format("web"), under=".claude/skills")
    trust(project / "web")
    live.install()
    for number, folder in enumerate((project, project / "web", project)):
        prompt(live, str(number), session_id=f"s{number}", cwd=str(folder))
    live.stop()
    assert [row["data"]["session"] for row in live.rows("saw")] == ["s1"]


def test_a_used_skill_is_told_that_it_was_the_one(live):
    code = "def observe(event, skill): skill.record('saw', mine=event.path == str(skill.path))"
    install("claude-code", hooks="SkillInvoked", code=code)
    live.install()
    for name in ("demo:x", "x", "other:x"):
        for event in ("PreToolUse", "PostToolUse"):
            live.send(event, tool_name="Skill", tool_use_id=name, tool_input={"skill": name})
    wait_until(lambda: len(live.rows("saw")) == 3)
    assert [row["data"]["mine"] for row in live.rows("saw")] == [True, True, False]
